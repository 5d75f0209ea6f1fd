package irc

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/ergochat/irc-go/ircmsg"
	"github.com/ergochat/irc-go/ircutils"

	"github.com/chatweir/chatweir/channel"
)

// The numerics that the connector acts on.
const (
	rplWelcome       = "001"
	rplISupport      = "005"
	rplTryAgain      = "263"
	rplEndOfMOTD     = "376"
	rplHostHidden    = "396"
	errNoSuchNick    = "401"
	errNoSuchChannel = "403"
	errCannotSend    = "404"
	errNoTextToSend  = "412"
	errInputTooLong  = "417"
	errNoMOTD        = "422"
	errBadNick       = "432"
	errNickInUse     = "433"
	errUnavailable   = "437"
	errTargetTooFast = "439"
	errNotRegistered = "451"
	errHostRefused   = "463"
	errBadPassword   = "464"
	errBanned        = "465"
	errRestricted    = "484"
	errTargetChange  = "707"
	errNickLocked    = "902"
	rplSASLSuccess   = "903"
	errSASLFail      = "904"
	errSASLTooLong   = "905"
	errSASLAborted   = "906"
)

const (
	loginTimeout = time.Minute
	maxNickTries = 9
)

// connect dials the server and logs in.
func (a *adapter) connect(ctx context.Context) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	dial := new(net.Dialer).DialContext
	if a.secure {
		dial = new(tls.Dialer).DialContext
	}
	socket, err := dial(ctx, "tcp", a.address)
	if _, plain := errors.AsType[tls.RecordHeaderError](err); plain {
		return nil, fmt.Errorf("%s does not speak TLS: use its TLS port, or set tls: false", a.address)
	} else if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", a.address, err)
	}
	c := newConn(socket)
	defer context.AfterFunc(ctx, func() { c.fail(ctx.Err()) })()
	if err := (&login{conn: c, options: a.options}).run(); err != nil {
		c.fail(err)
		return nil, fmt.Errorf("log in to %s: %w", a.address, err)
	}
	return c, nil
}

// login is a connection that is still registering.
type login struct {
	*conn
	options       options
	offered       []string
	nickTries     int
	authenticated bool
}

var errNoSASL = errors.New("sasl_password is set, but the server does not offer SASL")

func (l *login) run() error {
	o := l.options
	l.write(command("CAP", "LS", "302"))
	if o.Password != "" {
		l.write(command("PASS", o.Password))
	}
	l.write(command("NICK", o.Nick), command("USER", o.Username, "0", "*", o.Realname))
	for {
		m, _, err := l.read()
		if err != nil {
			return err
		}
		switch m.Command {
		case "CAP":
			if err := l.negotiate(m); err != nil {
				return err
			}
		case "AUTHENTICATE":
			for _, piece := range ircutils.EncodeSASLResponse([]byte("\x00" + o.SASLUser + "\x00" + o.SASLPassword)) {
				l.write(command("AUTHENTICATE", piece))
			}
		case rplSASLSuccess:
			l.authenticated = true
			l.write(command("CAP", "END"))
		case errNickLocked, errSASLFail, errSASLTooLong, errSASLAborted:
			return fmt.Errorf("the server refused sasl_user and sasl_password: %s", describe(m))
		case errBadPassword, errBanned, errBadNick:
			return fmt.Errorf("the server refused: %s", describe(m))
		case errNickInUse, errUnavailable:
			// Often the bot's own last connection, which the server has yet to time out.
			l.nickTries++
			if l.nickTries > maxNickTries {
				return fmt.Errorf("the nick %s is taken", o.Nick)
			}
			l.write(command("NICK", spareNick(o.Nick, l.nickTries)))
		case rplWelcome:
			if o.SASLPassword != "" && !l.authenticated {
				return errNoSASL
			}
			l.nick, l.loggedInAt = param(m, 0), serverTime(m)
		case rplISupport:
			for i := 1; i < len(m.Params)-1; i++ {
				name, value, _ := strings.Cut(m.Params[i], "=")
				l.supports[name] = value
			}
		case rplEndOfMOTD, errNoMOTD:
			return nil
		}
	}
}

// spareNick stays within nine characters, the least that a server allows, unless nick is longer itself.
func spareNick(nick string, try int) string {
	return fmt.Sprint(nick[:min(len(nick), max(8, len(nick)-1))], try)
}

func (l *login) negotiate(m ircmsg.Message) error {
	names := strings.Fields(lastParam(m))
	switch param(m, 1) {
	case "LS":
		for _, entry := range names {
			name, _, _ := strings.Cut(entry, "=")
			l.offered = append(l.offered, name)
		}
		if param(m, 2) == "*" { // more to come
			return nil
		}
		if wanted := l.wanted(); len(wanted) > 0 {
			l.write(command("CAP", "REQ", strings.Join(wanted, " ")))
			return nil
		}
	case "ACK":
		for _, name := range names {
			l.caps[name] = true
		}
	case "NAK":
	default:
		return nil
	}
	switch {
	case l.options.SASLPassword == "":
		l.write(command("CAP", "END"))
	case l.caps["sasl"]:
		l.write(command("AUTHENTICATE", "PLAIN"))
	default:
		return errNoSASL
	}
	return nil
}

func (l *login) wanted() []string {
	lacks := func(name string) bool { return !slices.Contains(l.offered, name) }
	wanted := []string{"account-tag", "batch", "draft/message-redaction", "message-tags", "server-time"}
	// An echo is a receipt only when a label pairs it with its line.
	if receipts := []string{"echo-message", "labeled-response"}; !slices.ContainsFunc(receipts, lacks) && !lacks("batch") {
		wanted = append(wanted, receipts...)
	}
	if l.options.SASLPassword != "" {
		wanted = append(wanted, "sasl")
	}
	return slices.DeleteFunc(wanted, lacks)
}

// serverTime is zero for a line with no time tag.
func serverTime(m ircmsg.Message) time.Time {
	at, _ := channel.ParseTime(tag(m, "time"))
	return at
}
