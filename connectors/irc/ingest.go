package irc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/ergochat/irc-go/ircmsg"

	"github.com/chatweir/chatweir/channel"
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
		// A NOTICE is never answered: that rule is what keeps two bots from looping.
		if m.Command != "PRIVMSG" {
			continue
		}
		if m.Nick() == "" || len(m.Params) < 2 || m.Params[0] == "" {
			return nil, errors.New("a PRIVMSG needs a source, a target and a text")
		}
		if event, ok := in.event(m, raw.Meta); ok {
			events = append(events, event)
		}
	}
	return events, nil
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

func (in ingester) event(m ircmsg.Message, meta map[string]string) (schemas.Event, bool) {
	mapping, types := meta[metaCaseMapping], cmp.Or(meta[metaChannelTypes], "#&")
	nick, from, target := cmp.Or(meta[metaNick], in.nick), fold(mapping, m.Nick()), m.Params[0]
	text := m.Params[1]
	if ctcp, ok := strings.CutPrefix(text, "\x01"); ok {
		action, ok := strings.CutPrefix(ctcp, "ACTION ")
		if !ok {
			return schemas.Event{}, false
		}
		text = "* " + m.Nick() + " " + action
	}
	event := schemas.Event{
		ID:        cmp.Or(tag(m, "msgid"), meta[metaID]),
		Timestamp: serverTime(m),
		Text:      plain(text),
		Sender: schemas.Sender{
			// Anyone can take a nick. An account has no "!", so nobody can pose as one.
			ID: fold(mapping, m.Source), Name: m.Nick(),
			IsBot: m.HasTag("bot") || m.HasTag("draft/bot"), IsSelf: from == fold(mapping, nick),
		},
	}
	if account := tag(m, "account"); account != "" && account != "*" {
		event.Sender.ID, event.Sender.Username = fold(mapping, account), account
	} else if !strings.Contains(m.Source, "!") {
		event.Sender.ID += "!"
	}
	if event.ID == "" {
		event.ID = localID() // the same words said twice are two messages
	}

	isChannel := func(name string) bool { return name != "" && strings.IndexByte(types, name[0]) >= 0 }
	switch {
	case strings.IndexByte("~&@%+", target[0]) >= 0 && isChannel(target[1:]) && !isChannel(target):
		// Only members of that rank saw it, so only they see the reply.
		event.Conversation = schemas.Conversation{Kind: schemas.Channel, ID: fold(mapping, target[1:]), Label: target[1:]}
		event.Reply = &schemas.ReplyPlan{To: target}
	case isChannel(target):
		event.Conversation = schemas.Conversation{Kind: schemas.Channel, ID: fold(mapping, target), Label: target}
	case target[0] == '$' || strings.Contains(from, "."): // a broadcast, or a server
		return schemas.Event{}, false
	default:
		event.Conversation = schemas.Conversation{Kind: schemas.Direct, ID: from, Label: m.Nick()}
	}
	address(&event, mapping, nick)
	return event, true
}

// address finds the bot's nick in the text. Clients keep a leading slash
// for themselves, so a command is usually typed "nick: /reset".
func address(event *schemas.Event, mapping, name string) {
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
