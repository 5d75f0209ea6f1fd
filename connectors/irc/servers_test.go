package irc_test

import (
	"bufio"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/ergochat/irc-go/ircmsg"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/connectors/irc"
	"github.com/chatweir/chatweir/internal/testkit/servertest"
	"github.com/chatweir/chatweir/internal/testkit/wait"
)

const serverPassword = "open-sesame-1234"

// testOn runs the tests that need a server, each on a new one. The fake passes the same tests as the real servers.
func testOn(t *testing.T, hasIRCv3 bool, start func(*testing.T) (address string)) {
	t.Parallel()
	tests := map[string]func(*testing.T, string){
		"messages arrive": testMessagesArrive,
		"outcomes":        testSendOutcomes,
		"long text":       testLongTextLosesNothingInTheRelay,
		"a lost answer":   testALostAnswerIsUnknown,
		"a taken nick":    testATakenNick,
		"check":           testCheck,
		"conformance":     func(t *testing.T, address string) { testConformance(t, address, hasIRCv3) },
		"service":         testService,
		"a question":      testAQuestionSurvivesARestart,
	}
	if hasIRCv3 {
		tests["IRCv3"] = testIRCv3
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, start(t))
		})
	}
}

func TestOnAServerWithIRCv3(t *testing.T) {
	testOn(t, true, func(t *testing.T) string { return startFake(t, true).address })
}

func TestOnAPlainServer(t *testing.T) {
	testOn(t, false, func(t *testing.T) string { return startFake(t, false).address })
}

func botOptions(address string) string {
	return fmt.Sprintf(`{server: "irc://%s", nick: Weir, password: %s, channels: ["#Ops"]}`, address, serverPassword)
}

func startBot(t *testing.T, address string) (bot *servertest.Bot, stop func()) {
	t.Helper()
	bot = servertest.NewBot(t, irc.Connector(), botOptions(address))
	stop = bot.Start()
	awaitOnline(t, bot)
	return bot, stop
}

func awaitOnline(t *testing.T, bot *servertest.Bot) {
	t.Helper()
	wait.Until(t, "the bot to connect", func() bool { return bot.Adapter.(channel.Pinger).Ping(t.Context()) == nil })
}

// person is somebody with a client of their own, in #ops.
type person struct {
	t      testing.TB
	socket net.Conn
	lines  *bufio.Scanner
}

func connectPerson(t testing.TB, address, nick string) *person {
	t.Helper()
	socket, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { socket.Close() })
	p := &person{t, socket, bufio.NewScanner(socket)}
	p.write("CAP REQ message-tags\r\nPASS %s\r\nNICK %s\r\nUSER me 0 * :me\r\nCAP END", serverPassword, nick)
	p.await("001")
	p.write("JOIN #ops")
	p.await("366")
	return p
}

func (p *person) write(format string, args ...any) {
	p.t.Helper()
	if _, err := fmt.Fprintf(p.socket, format+"\r\n", args...); err != nil {
		p.t.Fatal(err)
	}
}

func (p *person) read() ircmsg.Message {
	p.t.Helper()
	_ = p.socket.SetReadDeadline(time.Now().Add(servertest.Patience))
	if !p.lines.Scan() {
		p.t.Fatalf("the person's connection ended: %v", p.lines.Err())
	}
	m, _ := ircmsg.ParseLine(p.lines.Text())
	return m
}

func (p *person) await(command string) ircmsg.Message {
	p.t.Helper()
	for {
		if m := p.read(); m.Command == command {
			return m
		}
	}
}

// heard returns the texts that the server has relayed to the person and that were not read yet.
func (p *person) heard() (texts []string) {
	p.t.Helper()
	p.write("PING now")
	for m := p.read(); m.Command != "PONG"; m = p.read() {
		if m.Command == "PRIVMSG" {
			texts = append(texts, m.Params[1])
		}
	}
	return texts
}
