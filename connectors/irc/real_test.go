//go:build real

package irc_test

import (
	"fmt"
	"net"
	"testing"

	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/servertest"
)

func TestRealInspIRCd(t *testing.T) {
	testOn(t, true, func(t *testing.T) string { return startServer(t, "inspircd") })
	t.Run("history", func(t *testing.T) { testHistoryFillsAnAbsence(t, startServer(t, "inspircd")) })
}

func TestRealNgIRCd(t *testing.T) {
	testOn(t, false, func(t *testing.T) string { return startServer(t, "ngircd") })
}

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

func testHistoryFillsAnAbsence(t *testing.T, address string) {
	ada := connectPerson(t, address, "ada")
	ada.write("MODE #ops +H 50:1h\r\nPRIVMSG #ops :before the bot's time")
	ada.heard()
	// History has whole seconds, and two logins take the server more than one.
	connectPerson(t, address, "bo")

	bot, stop := startBot(t, address)
	ada.write("PRIVMSG #ops :live")
	live := bot.Expect("live")
	stop()
	ada.write("PRIVMSG #ops :missed")
	ada.heard()
	bot.Start()
	e := bot.Next()
	if e.ID == live.ID { // a duplicate, by its id
		e = bot.Next()
	}
	if e.Text != "missed" {
		t.Errorf("after the absence came %q", e.Text)
	}
}
