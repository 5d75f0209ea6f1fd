package irc_test

import (
	"bufio"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ergochat/irc-go/ircmsg"
)

// fake is an IRC server with the one channel #ops, whose first member is its operator.
type fake struct {
	address  string
	hasIRCv3 bool

	mu        sync.Mutex
	clients   []*client
	operator  *client
	moderated bool
	messages  int
	// refusal, if set, answers the next PRIVMSG.
	refusal string
	// beforeSaying, if set, runs when a PRIVMSG has arrived and is not yet answered.
	beforeSaying func()
}

type client struct {
	socket                         net.Conn
	nick, password                 string
	caps                           []string
	hasUser, negotiating, welcomed bool
	joined                         bool
}

func startFake(t *testing.T, hasIRCv3 bool) *fake {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	f := &fake{address: listener.Addr().String(), hasIRCv3: hasIRCv3}
	go func() {
		for {
			socket, err := listener.Accept()
			if err != nil {
				return
			}
			go f.serve(&client{socket: socket})
		}
	}()
	return f
}

func (f *fake) refuseNext(line string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.refusal = line
}

func (f *fake) serve(c *client) {
	defer c.socket.Close()
	for lines := bufio.NewScanner(c.socket); lines.Scan(); {
		m, _ := ircmsg.ParseLine(lines.Text())
		f.mu.Lock()
		answers := f.handle(c, m)
		f.answer(c, m.AllTags()["label"], answers)
		f.mu.Unlock()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.clients = slices.DeleteFunc(f.clients, func(other *client) bool { return other == c })
	if c.joined {
		f.relay(c, "#ops", "", c.source()+" QUIT :gone")
	}
}

// answer writes the lines that answer one command, under its label if it has one.
func (f *fake) answer(c *client, label string, lines []string) {
	withTag := func(tag, line string) string {
		if rest, hasTags := strings.CutPrefix(line, "@"); hasTags {
			return "@" + tag + ";" + rest
		}
		return "@" + tag + " " + line
	}
	switch {
	case label == "":
	case len(lines) == 0:
		lines = []string{withTag("label="+label, "ACK")}
	case len(lines) == 1:
		lines[0] = withTag("label="+label, lines[0])
	default:
		for i := range lines {
			lines[i] = withTag("batch=b", lines[i])
		}
		lines = slices.Concat([]string{withTag("label="+label, "BATCH +b labeled-response")}, lines, []string{"BATCH -b"})
	}
	for _, line := range lines {
		fmt.Fprint(c.socket, line, "\r\n")
	}
}

func (c *client) source() string { return ":" + c.nick + "!me@127.0.0.1" }

func (f *fake) find(nick string) *client {
	if at := slices.IndexFunc(f.clients, func(c *client) bool { return strings.EqualFold(c.nick, nick) }); at >= 0 {
		return f.clients[at]
	}
	return nil
}

func (f *fake) handle(c *client, m ircmsg.Message) (answers []string) {
	first := append(m.Params, "")[0]
	switch m.Command {
	case "CAP":
		answers = f.negotiate(c, m)
	case "PASS":
		c.password = first
	case "USER":
		c.hasUser = true
	case "NICK":
		if f.find(first) != nil {
			return []string{"433 * " + first + " :taken"}
		}
		c.nick, f.clients = first, append(f.clients, c)
	case "PING":
		return []string{"PONG irc.test :" + first}
	case "JOIN":
		c.joined = true
		if f.operator == nil {
			f.operator = c
		}
		f.relay(c, "#ops", "", c.source()+" JOIN #ops")
		return []string{c.source() + " JOIN #ops", "366 " + c.nick + " #ops :end"}
	case "MODE":
		f.moderated = true
		return []string{c.source() + " MODE #ops +m"}
	case "PRIVMSG", "NOTICE", "TAGMSG":
		return f.say(c, m)
	case "QUIT":
		c.socket.Close()
	}
	if c.welcomed || c.nick == "" || !c.hasUser || c.negotiating {
		return answers
	}
	c.welcomed = true
	if c.password != serverPassword {
		return []string{"464 * :bad password"}
	}
	return []string{"001 " + c.nick + " :hello", "005 " + c.nick + " CASEMAPPING=ascii CHANTYPES=# :are supported", "422 " + c.nick + " :no MOTD"}
}

func (f *fake) negotiate(c *client, m ircmsg.Message) []string {
	c.negotiating = m.Params[0] != "END"
	switch {
	case m.Params[0] == "LS" && f.hasIRCv3:
		return []string{"CAP * LS :batch echo-message labeled-response message-tags"}
	case m.Params[0] == "LS":
		return []string{"CAP * LS :multi-prefix"}
	case m.Params[0] == "REQ" && f.hasIRCv3:
		c.caps = strings.Fields(m.Params[1])
		return []string{"CAP * ACK :" + m.Params[1]}
	case m.Params[0] == "REQ":
		return []string{"CAP * NAK :" + m.Params[1]}
	}
	return nil
}

func (f *fake) say(c *client, m ircmsg.Message) []string {
	if f.beforeSaying != nil {
		f.beforeSaying()
	}
	target := m.Params[0]
	isChannel := strings.EqualFold(target, "#ops")
	switch refusal := f.refusal; {
	case refusal != "" && m.Command == "PRIVMSG":
		f.refusal = ""
		return []string{refusal + " :no"}
	case !isChannel && f.find(target) == nil:
		return []string{"401 " + c.nick + " " + target + " :no such nick"}
	case isChannel && f.moderated && c != f.operator:
		return []string{"404 " + c.nick + " " + target + " :moderated"}
	}
	f.messages++
	tags := fmt.Sprint("@msgid=m", f.messages)
	for name, value := range m.ClientOnlyTags() {
		tags += ";" + name + "=" + ircmsg.EscapeTagValue(value)
	}
	line := c.source() + " " + m.Command + " " + target
	if m.Command != "TAGMSG" {
		line += " :" + m.Params[1]
	}
	line = line[:min(len(line), 510)] // A server cuts what the source makes too long.
	f.relay(c, target, tags+" ", line)
	if slices.Contains(c.caps, "echo-message") {
		return []string{tags + " " + line}
	}
	return nil
}

// relay writes a line to the others whom target names.
func (f *fake) relay(from *client, target, tags, line string) {
	for _, c := range f.clients {
		switch {
		case c == from || !strings.EqualFold(target, c.nick) && (!c.joined || !strings.EqualFold(target, "#ops")):
		case slices.Contains(c.caps, "message-tags"):
			fmt.Fprint(c.socket, tags, line, "\r\n")
		case !strings.Contains(line, " TAGMSG "):
			fmt.Fprint(c.socket, line, "\r\n")
		}
	}
}
