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
	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/servertest"
)

// InspIRCd has message ids and labelled echoes. ngIRCd has no IRCv3 to speak of.

const inspircdConfig = `
<server name="irc.test" description="test" network="test">
<admin name="test" nick="test" email="test@irc.test">
<bind address="127.0.0.1" port="%[1]s" type="clients">
<connect allow="*" resolvehostnames="no" useident="no" threshold="100000" commandrate="100000000" fakelag="off"
	localmax="100" globalmax="100" recvq="1M" softsendq="1M" hardsendq="8M" timeout="60" password="%[3]s">
<dns server="127.0.0.1" timeout="1">
<path datadir="%[2]s" logdir="%[2]s" runtimedir="%[2]s">
<performance clonesonconnect="no">
<module name="cap"><module name="ircv3"><module name="ircv3_batch"><module name="ircv3_ctctags">
<module name="ircv3_echomessage"><module name="ircv3_labeledresponse"><module name="ircv3_msgid">
<module name="ircv3_servertime"><module name="chanhistory"><module name="botmode">
`

const ngircdConfig = `
[Global]
Name = irc.test
Info = test
Listen = 127.0.0.1
Ports = %[1]s
MotdPhrase = test
Password = %[3]s
[Limits]
MaxConnectionsIP = 0
MaxPenaltyTime = 0
[Options]
DNS = no
Ident = no
PAM = no
IncludeDir = %[2]s/none
`

const serverPassword = "open-sesame-1234"

func startServer(t *testing.T, name string) (address string) {
	t.Helper()
	program, dir := servertest.Program(t, name), t.TempDir()
	address = rig.FreeAddr()
	_, port, _ := net.SplitHostPort(address)
	config, args := ngircdConfig, []string{"--nodaemon"}
	if name == "inspircd" {
		config, args = inspircdConfig, []string{"--nofork", "--nopid", "--runasroot"}
	}
	file := servertest.WriteFile(t, dir, "server.conf", fmt.Sprintf(config, port, dir, serverPassword))
	servertest.Start(t, dir, address, program, append(args, "--config", file)...)
	return address
}

func onEachServer(t *testing.T, test func(t *testing.T, address string)) {
	t.Parallel()
	for _, name := range []string{"inspircd", "ngircd"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, startServer(t, name))
		})
	}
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
	servertest.Until(t, "the bot to connect", func() bool { return bot.Adapter.(channel.Pinger).Ping(t.Context()) == nil })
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
