package irc

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/ergochat/irc-go/ircfmt"
	"github.com/ergochat/irc-go/ircmsg"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

// Send writes a part as one line. It takes several only if the part has media,
// or text that was not rendered for IRC or that the target's name leaves no room for.
func (a *adapter) Send(ctx context.Context, part schemas.Part) (channel.Result, error) {
	if !isName(part.To) {
		return channel.Result{}, channel.Rejected("bad_target", fmt.Errorf("%q is not one nick or channel", part.To))
	}
	text := withMentions(part.Text, part.Mentions)
	for _, media := range part.Media {
		// A stored file's own address works only inside chatweir's network, and for an hour.
		if media.URL == "" {
			return channel.Result{}, channel.Rejected("unsupported", errors.New("IRC carries no files: media needs a url"))
		}
		link, err := web.MediaURL(media)
		if err != nil {
			return channel.Result{}, err
		}
		text += "\n" + link
	}
	c := a.live.Load()
	if c == nil {
		return channel.Result{}, errOffline
	}
	lines := splitLines(text, c.textRoom(part.To))
	if len(lines) == 0 {
		return channel.Result{Suppressed: true, Code: schemas.ReasonEmpty}, nil
	}
	var result channel.Result
	for i, line := range lines {
		m := command("PRIVMSG", part.To, line)
		m.ForceTrailing()
		if i == 0 && c.caps["message-tags"] && part.ReplyToID != "" && !strings.HasPrefix(part.ReplyToID, localPrefix) {
			m.SetTag("+draft/reply", part.ReplyToID)
		}
		id, err := c.say(ctx, m)
		if m.HasTag("+draft/reply") && mayRefuseTag(err) {
			m.DeleteTag("+draft/reply")
			id, err = c.say(ctx, m)
		}
		if err != nil && i > 0 {
			return channel.Result{}, channel.Partial(result, channel.Answer(result, err).Code, err)
		} else if err != nil {
			return channel.Result{}, err
		}
		if id != "" {
			result.MessageIDs = append(result.MessageIDs, id)
		}
	}
	return result, nil
}

// withMentions puts in front the nick of each person whom the text does not name. Clients notify by the nick alone.
func withMentions(text string, ids []string) string {
	var inFront []string
	for _, id := range ids {
		nick, _, _ := strings.Cut(id, "!")
		if !isName(nick) {
			continue
		}
		text = strings.ReplaceAll(text, "@"+id, nick)
		if !mentions(strings.ToLower(text), strings.ToLower(nick)) && !slices.Contains(inFront, nick) {
			inFront = append(inFront, nick)
		}
	}
	if len(inFront) == 0 {
		return text
	}
	return strings.Join(inFront, ", ") + ": " + text
}

// mayRefuseTag reports whether a line that was refused could go without its anchor.
func mayRefuseTag(err error) bool {
	return web.IsRejected(err) && slices.Contains([]string{"bad_line", "irc_fail", "irc_" + errInputTooLong}, web.Failure(err).Code)
}

// say writes a PRIVMSG and returns its msgid, if the server gives one.
func (c *conn) say(ctx context.Context, m ircmsg.Message) (string, error) {
	answers, written, err := c.do(ctx, m)
	switch {
	case written && err != nil:
		return "", channel.Unknown("no_answer", fmt.Errorf("the line was written and not answered: %w", err))
	case errors.Is(err, errOffline):
		return "", err
	case err != nil && ctx.Err() != nil:
		return "", channel.NotDispatched("timeout", fmt.Errorf("the line was not written: %w", err))
	case err != nil:
		return "", channel.Rejected("bad_line", err)
	}
	for _, answer := range answers {
		if answer.Command == "PRIVMSG" {
			return tag(answer, "msgid"), nil
		}
	}
	for _, answer := range answers {
		// Without labels, a numeric about something else may fall among the answers.
		if isFailure(answer) && (c.labels() || c.concerns(answer, m.Params[0])) {
			return "", refusal(answer)
		}
	}
	if c.labels() {
		return "", channel.Unknown("no_echo", errors.New("the server neither echoed the line nor refused it"))
	}
	return "", nil
}

func (c *conn) concerns(failure ircmsg.Message, target string) bool {
	about := c.fold(param(failure, 1))
	return about == c.fold(target) || about == c.fold("PRIVMSG") || param(failure, 0) == "PRIVMSG" ||
		slices.Contains(untargetedRefusals, failure.Command) || slices.Contains(accountRefusals, failure.Command)
}

var (
	// untargetedRefusals are the numerics that refuse a line without naming its target.
	untargetedRefusals = []string{errNoTextToSend, errInputTooLong}
	// accountRefusals are those that say that the bot may send nothing at all.
	accountRefusals = []string{errNotRegistered, errHostRefused, errBanned, errRestricted}
)

func refusal(m ircmsg.Message) error {
	err := fmt.Errorf("the server refused the line: %s", describe(m))
	if slices.Contains(accountRefusals, m.Command) {
		return channel.AccountDown("irc_"+m.Command, err)
	}
	switch m.Command {
	case rplTryAgain, errTargetTooFast, errTargetChange:
		return channel.NotDispatched("rate_limited", err)
	case errNoSuchNick:
		return channel.Rejected("no_such_nick", err)
	case errNoSuchChannel:
		return channel.Rejected("no_such_channel", err)
	case errCannotSend:
		return channel.Rejected("cannot_send_to_channel", err)
	}
	return channel.Rejected("irc_"+strings.ToLower(m.Command), err)
}

// textRoom is how many bytes of text survive when the server relays a line to target.
func (c *conn) textRoom(target string) int {
	const longestUserAndHost = len("!~@") + 12 + 64
	c.mu.Lock()
	defer c.mu.Unlock()
	source := len(c.source)
	if source == 0 {
		source = len(c.nick) + longestUserAndHost
	}
	return max(maxLine-source-len(target)-len(": PRIVMSG  :\r\n"), 64)
}

// splitLines makes text into lines of at most room bytes that can only be read
// as text: no line end starts a command, and no control code a CTCP or a colour.
func splitLines(text string, room int) (lines []string) {
	for line := range strings.FieldsFuncSeq(strings.ToValidUTF8(text, "\uFFFD"), func(r rune) bool { return r == '\r' || r == '\n' }) {
		for line = plain(line); strings.TrimSpace(line) != ""; {
			head := ircmsg.TruncateUTF8Safe(line, room)
			rest := line[len(head):]
			if space := strings.LastIndexByte(head, ' '); rest != "" && space > room/2 {
				head, rest = head[:space], line[space+1:]
			}
			line = rest
			if strings.TrimSpace(head) != "" {
				lines = append(lines, head)
			}
		}
	}
	return lines
}

// plain drops formatting codes and all other control characters but tab.
func plain(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\t' && unicode.IsControl(r) {
			return -1
		}
		return r
	}, ircfmt.Strip(text))
}

// Typing shows only on servers that relay client tags. Notices count towards
// the server's flood limit like any line, so the whole connection sends one
// in three seconds at most, and clients let it lapse by themselves.
func (a *adapter) Typing(ctx context.Context, typing schemas.Typing) error {
	c := a.live.Load()
	if c == nil {
		return errOffline
	}
	if !c.caps["message-tags"] || !isName(typing.To) || !c.typing.Allow() {
		return nil
	}
	state := "done"
	if typing.Active {
		state = "active"
	}
	_, _, err := c.do(ctx, ircmsg.MakeMessage(map[string]string{"+typing": state}, "", "TAGMSG", typing.To))
	return err
}
