package irc_test

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/connectors/irc"
	"github.com/chatweir/chatweir/internal/testkit/servertest"
)

// saslServer takes one login. The real servers can't: they need a services daemon for SASL.
func saslServer(t *testing.T, user, password string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		socket, err := listener.Accept()
		if err != nil {
			return
		}
		defer socket.Close()
		given := ""
		for lines := bufio.NewScanner(socket); lines.Scan(); {
			piece, isPiece := strings.CutPrefix(lines.Text(), "AUTHENTICATE ")
			answer := map[string]string{
				"CAP LS 302":         "CAP * LS * :away-notify\r\nCAP * LS :sasl=PLAIN,EXTERNAL",
				"CAP REQ sasl":       "CAP * ACK :sasl",
				"AUTHENTICATE PLAIN": "AUTHENTICATE +",
				"CAP END":            "001 weir :hello\r\n422 weir :no MOTD",
			}[lines.Text()]
			if isPiece && answer == "" {
				if piece != "+" {
					given += piece
				}
				if len(piece) == 400 {
					continue
				}
				if answer = "904 weir :failed"; given == base64.StdEncoding.EncodeToString([]byte("\x00"+user+"\x00"+password)) {
					answer = "903 weir :welcome"
				}
			}
			fmt.Fprint(socket, answer, "\r\n")
		}
	}()
	return listener.Addr().String()
}

func check(t *testing.T, format string, args ...any) error {
	return servertest.NewBot(t, irc.Connector(), fmt.Sprintf(format, args...)).Adapter.(channel.Checker).Check(t.Context())
}

func TestSASL(t *testing.T) {
	const options = `{server: "%s", tls: false, nick: weir, sasl_password: %s}`
	for _, length := range []int{8, 294, 500} { // 294 fills one piece exactly
		password := strings.Repeat("p", length)
		if err := check(t, options, saslServer(t, "weir", password), password); err != nil {
			t.Errorf("a password of %d bytes: %v", length, err)
		}
	}
	if err := check(t, options, saslServer(t, "weir", "right"), "wrong"); err == nil || !strings.Contains(err.Error(), "refused sasl_user") {
		t.Errorf("a wrong password: %v", err)
	}
}

func TestTLSIsOnAndVerified(t *testing.T) {
	server := httptest.NewUnstartedServer(nil)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	if err := check(t, `{server: "%s", nick: weir}`, server.Listener.Addr()); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("Check of a server with an untrusted certificate: %v", err)
	}
}
