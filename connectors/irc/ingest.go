package irc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/ergochat/irc-go/ircmsg"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/markup"
	"github.com/chatweir/chatweir/schemas"
)

// The keys of a raw event's Meta.
const (
	metaID           = "id"
	metaNick         = "nick"
	metaCaseMapping  = "casemapping"
	metaChannelTypes = "chantypes"
)

// ingester reads IRC lines. Its nick is the bot's for a line that comes without one.
type ingester struct{ nick string }

func openFormat(account channel.Account) (channel.Ingester, error) {
	var o struct {
		Nick string `yaml:"nick"`
	}
	err := account.Options.Decode(&o)
	return ingester{nick: strings.TrimSpace(o.Nick)}, err
}

func (in ingester) Ingest(_ context.Context, raw channel.Raw) ([]schemas.Event, error) {
	var events []schemas.Event
	for line := range strings.Lines(strings.TrimPrefix(string(raw.Data), "\uFEFF")) {
		if strings.TrimSpace(line) == "" {
			continue
		}
		m, err := ircmsg.ParseLine(decode(line))
		if err != nil {
			return nil, fmt.Errorf("not an IRC line: %w", err)
		}
		if strings.ContainsFunc(m.Command, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
			return nil, errors.New("not an IRC line: it has no command")
		}
		if !isFromAPerson(m.Command) {
			continue
		}
		if m.Nick() == "" && m.Command != "PRIVMSG" { // Servers leave the source out of their own notices.
			continue
		}
		if m.Nick() == "" || param(m, 0) == "" || m.Command != "TAGMSG" && len(m.Params) < 2 || m.Command == "REDACT" && param(m, 1) == "" {
			return nil, fmt.Errorf("a %s needs a source, a target and a text", m.Command)
		}
		events = append(events, in.event(m, raw.Meta))
	}
	return events, nil
}

// isFromAPerson reports whether a command carries something that one client says to others.
func isFromAPerson(command string) bool {
	return command == "PRIVMSG" || command == "NOTICE" || command == "TAGMSG" || command == "REDACT"
}

// decode reads a line that is not UTF-8 as Latin-1, which old clients send.
func decode(line string) string {
	if utf8.ValidString(line) {
		return line
	}
	// A server cuts an overlong line without regard to characters.
	line = strings.TrimRight(line, "\r\n")
	for cut := 1; cut < utf8.UTFMax && len(line) >= maxLine-2; cut++ {
		if utf8.ValidString(line[:len(line)-cut]) {
			return line[:len(line)-cut]
		}
	}
	runes := make([]rune, len(line))
	for i := range len(line) {
		runes[i] = rune(line[i])
	}
	return string(runes)
}

// services are the nicks under which networks and bouncers speak. Some of them use PRIVMSG.
var services = []string{"nickserv", "chanserv", "memoserv", "operserv", "hostserv", "botserv", "saslserv", "histserv", "global", "bouncerserv"}

// longLine is the size, in bytes, from which a text may be a piece that a client cut from a longer one.
const longLine = 350

// event gives every line an outcome that trace finds by its id.
func (in ingester) event(m ircmsg.Message, meta map[string]string) schemas.Event {
	mapping, nick := meta[metaCaseMapping], cmp.Or(meta[metaNick], in.nick)
	event := schemas.Event{ID: cmp.Or(tag(m, "msgid"), meta[metaID]), Timestamp: serverTime(m), Sender: senderOf(m, mapping, nick)}
	if event.ID == "" {
		event.ID = localID() // The same words said twice are two messages.
	}
	place(&event, m, mapping, cmp.Or(meta[metaChannelTypes], "#&"))

	from, text := fold(mapping, m.Nick()), param(m, 1)
	ctcp, isCTCP := strings.CutPrefix(text, "\x01")
	ctcpName, ctcpText, _ := strings.Cut(strings.TrimSuffix(ctcp, "\x01"), " ")
	switch {
	case m.Params[0][0] == '$', strings.Contains(from, "."), strings.HasPrefix(from, "*"), slices.Contains(services, from):
		leaveUnanswered(&event, "server_notice")
	case m.Command == "NOTICE": // That a NOTICE is never answered is what keeps two bots from looping.
		leaveUnanswered(&event, "notice")
	case m.Command == "REDACT":
		event.Kind, event.Deleted = schemas.KindLifecycle, &schemas.Deletion{MessageID: text}
	case m.Command == "TAGMSG":
		event.Kind, event.Reaction = schemas.KindUnknown, reactionIn(m)
		if event.Reaction != nil {
			event.Kind = schemas.KindReaction
		}
	case !isCTCP:
		event.Text = plain(text)
		if len(text) >= longLine { // Clients cut at a space, and each at another length.
			event.TextLimit = markup.Length(event.Text) + 1
		}
		findMention(&event, mapping, nick)
	case strings.EqualFold(ctcpName, "ACTION"):
		event.Text = plain("* " + m.Nick() + " " + ctcpText)
		findMention(&event, mapping, nick)
	case strings.EqualFold(ctcpName, "DCC") && strings.HasPrefix(strings.ToUpper(ctcpText), "SEND "):
		// Taking the file would mean dialling an address that the sender names.
		event.Media = []schemas.Media{{Name: offeredName(ctcpText[len("SEND "):]), Error: schemas.MediaRefused}}
	default:
		leaveUnanswered(&event, "ctcp")
	}
	return event
}

func leaveUnanswered(event *schemas.Event, reason string) {
	event.Kind, event.Admission = schemas.KindLifecycle, &schemas.Verdict{Kind: schemas.Handled, Reason: reason}
}

// senderOf never uses a bare nick as the id, since anyone can take one. An account has no "!", so nobody can pose as one.
func senderOf(m ircmsg.Message, mapping, ownNick string) schemas.Sender {
	sender := schemas.Sender{
		ID: fold(mapping, m.Source), Name: m.Nick(),
		IsBot: m.HasTag("bot") || m.HasTag("draft/bot"), IsSelf: fold(mapping, m.Nick()) == fold(mapping, ownNick),
	}
	if account := tag(m, "account"); account != "" && account != "*" {
		sender.ID, sender.Username = fold(mapping, account), account
	} else if !strings.Contains(m.Source, "!") {
		sender.ID += "!"
	}
	return sender
}

// place sets the event's conversation.
func place(event *schemas.Event, m ircmsg.Message, mapping, channelTypes string) {
	isChannel := func(name string) bool { return name != "" && strings.IndexByte(channelTypes, name[0]) >= 0 }
	switch target := m.Params[0]; {
	case strings.IndexByte("~&@%+", target[0]) >= 0 && isChannel(target[1:]) && !isChannel(target):
		// Only members of that rank saw it. So it has a session of its own, under the channel's rules, and only they see the reply.
		event.Conversation = schemas.Conversation{Kind: schemas.Channel, ID: fold(mapping, target), ParentID: fold(mapping, target[1:]), Label: target}
	case isChannel(target):
		event.Conversation = schemas.Conversation{Kind: schemas.Channel, ID: fold(mapping, target), Label: target}
	default:
		event.Conversation = schemas.Conversation{Kind: schemas.Direct, ID: fold(mapping, m.Nick()), Label: m.Nick()}
	}
}

// reactionIn returns nil for a TAGMSG that is no reaction, such as a sign of typing.
func reactionIn(m ircmsg.Message) *schemas.Reaction {
	added, removed := tag(m, "+draft/react"), tag(m, "+draft/unreact")
	reaction := schemas.Reaction{Emoji: cmp.Or(added, removed), MessageID: cmp.Or(tag(m, "+reply"), tag(m, "+draft/reply")), Removed: added == ""}
	if reaction.Emoji == "" || reaction.MessageID == "" {
		return nil
	}
	return &reaction
}

// offeredName returns the name in "NAME ADDRESS PORT SIZE", which is in quotes if it has spaces.
func offeredName(offer string) string {
	name, _, _ := strings.Cut(offer, " ")
	if quoted, ok := strings.CutPrefix(offer, `"`); ok {
		name, _, _ = strings.Cut(quoted, `"`)
	}
	return plain(name)
}

// findMention finds the bot's nick in the text. Clients keep a leading slash
// for themselves, so a command is usually typed "nick: /reset".
func findMention(event *schemas.Event, mapping, name string) {
	nick := fold(mapping, name)
	if nick == "" {
		return
	}
	text := strings.TrimPrefix(event.Text, "@")
	if len(text) > len(nick) && fold(mapping, text[:len(nick)]) == nick && strings.IndexByte(":, ", text[len(nick)]) >= 0 {
		text = strings.TrimSpace(text[len(nick)+1:])
	} else {
		text = event.Text
	}
	mentioned := mentions(fold(mapping, event.Text), nick)
	event.Mentions = schemas.Mentions{Mentioned: mentioned, Any: mentioned}
	command, forUs := channel.CommandFor(text, name)
	switch {
	case !forUs:
		event.Admission = &schemas.Verdict{Kind: schemas.Drop, Reason: "other_bot"}
	case command != event.Text && channel.IsCommand(command):
		event.TextForCommands = command
		event.Mentions = schemas.Mentions{Mentioned: true, Any: true}
	}
}

// mentions reports whether nick is a word of text, and not part of an address or a channel's name.
func mentions(text, nick string) bool {
	inNick := func(r rune) bool {
		return unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("[]\\`_^{|}-", r)
	}
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return !inNick(r) && !strings.ContainsRune("@./#", r) }) {
		if strings.TrimRight(strings.TrimPrefix(word, "@"), ".") == nick {
			return true
		}
	}
	return false
}
