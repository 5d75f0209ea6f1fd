package irc

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/ergochat/irc-go/ircmsg"
	"golang.org/x/time/rate"
)

const (
	maxLine      = 512 // with CRLF, without tags
	maxIncoming  = 16 << 10
	maxAnswers   = 64
	writeTimeout = 20 * time.Second
	quitPatience = 10 * time.Second
)

// conn is a connection to a server.
type conn struct {
	socket net.Conn
	lines  *bufio.Scanner
	// ctx ends, with the cause, when the connection does.
	ctx  context.Context
	fail context.CancelCauseFunc

	// These are fixed once the login is over.
	caps     map[string]bool
	supports map[string]string
	// loggedInAt is by the server's clock, and zero if it tags no times.
	loggedInAt time.Time

	// slot is held from writing a command until the end of its answer, even if
	// the caller has left, so that no answer is taken for another command's.
	slot   chan struct{}
	typing *rate.Limiter

	mu      sync.Mutex
	nick    string
	source  string // nick!user@host as others see it, if the server has shown it
	joined  map[string]bool
	pending *exchange
	serial  int
}

// exchange is a command and the lines that answer it.
type exchange struct {
	token   string
	batch   string
	answers []ircmsg.Message
	done    chan struct{}
}

func newConn(socket net.Conn) *conn {
	c := &conn{
		socket: socket, lines: bufio.NewScanner(socket),
		caps: map[string]bool{}, supports: map[string]string{}, joined: map[string]bool{},
		slot: make(chan struct{}, 1), typing: rate.NewLimiter(rate.Every(3*time.Second), 1),
	}
	c.lines.Buffer(nil, maxIncoming)
	// A line that the end of the connection cut short is not a line.
	c.lines.Split(func(data []byte, _ bool) (int, []byte, error) { return bufio.ScanLines(data, false) })
	ctx, cancel := context.WithCancelCause(context.Background())
	c.ctx, c.fail = ctx, func(cause error) {
		cancel(cause)
		socket.Close()
	}
	return c
}

// quit first lets a line that is under way get its answer, so that a clean stop leaves no send in doubt.
func (c *conn) quit() {
	select {
	case c.slot <- struct{}{}:
	case <-c.ctx.Done():
	case <-time.After(quitPatience):
	}
	_ = c.socket.SetWriteDeadline(time.Now().Add(time.Second))
	_, _ = io.WriteString(c.socket, "QUIT\r\n")
	c.fail(net.ErrClosed)
}

func command(name string, params ...string) ircmsg.Message {
	return ircmsg.MakeMessage(nil, "", name, params...)
}

func param(m ircmsg.Message, i int) string {
	if i < 0 || i >= len(m.Params) {
		return ""
	}
	return m.Params[i]
}

func lastParam(m ircmsg.Message) string { return param(m, len(m.Params)-1) }

func tag(m ircmsg.Message, name string) string {
	_, value := m.GetTag(name)
	return value
}

func encode(messages ...ircmsg.Message) ([]byte, error) {
	var data []byte
	for _, m := range messages {
		line, err := m.LineBytesStrict(true, maxLine)
		if err != nil {
			return nil, fmt.Errorf("write %s: %w", m.Command, err)
		}
		data = append(data, line...)
	}
	return data, nil
}

// write sends lines whose answer nobody waits for. A failure ends the connection, which the reader notices.
func (c *conn) write(messages ...ircmsg.Message) {
	data, err := encode(messages...)
	if err != nil {
		c.fail(err)
		return
	}
	c.writeBytes(data)
}

func (c *conn) writeBytes(data []byte) {
	_ = c.socket.SetWriteDeadline(time.Now().Add(writeTimeout))
	if _, err := c.socket.Write(data); err != nil {
		c.fail(err)
	}
}

// read returns the next line, having answered any PING before it.
func (c *conn) read() (ircmsg.Message, string, error) {
	for c.lines.Scan() {
		line := c.lines.Text()
		m, err := ircmsg.ParseLine(line)
		switch {
		case err != nil: // blank or broken: nothing can be made of it
		case m.Command == "PING":
			c.write(command("PONG", m.Params...))
		case m.Command == "ERROR":
			c.fail(fmt.Errorf("the server closed the connection: %q", lastParam(m)))
		default:
			return m, line, nil
		}
	}
	c.fail(cmp.Or(c.lines.Err(), errors.New("the server closed the connection")))
	return ircmsg.Message{}, "", context.Cause(c.ctx)
}

func (c *conn) labels() bool { return c.caps["labeled-response"] }

func (c *conn) fold(name string) string { return fold(c.supports["CASEMAPPING"], name) }

// do writes m and returns the lines that answer it. With labeled-response the
// server marks them. Otherwise a PING follows m, and since a server works in
// order, the answer is what comes before the PONG. written is false only if no
// byte of m can have left.
func (c *conn) do(ctx context.Context, m ircmsg.Message) (answers []ircmsg.Message, written bool, err error) {
	select {
	case c.slot <- struct{}{}:
	case <-ctx.Done():
		return nil, false, ctx.Err()
	case <-c.ctx.Done():
		return nil, false, errOffline
	}
	c.serial++ // guarded by the slot
	x := &exchange{token: "cw" + strconv.Itoa(c.serial), done: make(chan struct{})}
	lines := []ircmsg.Message{m, command("PING", x.token)}
	if c.labels() {
		lines[0].SetTag("label", x.token)
		lines = lines[:1]
	}
	data, err := encode(lines...)
	if c.ctx.Err() != nil {
		err = errOffline
	}
	err = cmp.Or(err, ctx.Err())
	if err != nil {
		<-c.slot
		return nil, false, err
	}
	c.mu.Lock()
	c.pending = x
	c.mu.Unlock()
	c.writeBytes(data)

	select {
	case <-x.done:
	case <-ctx.Done():
	case <-c.ctx.Done():
	}
	select {
	case <-x.done:
		return x.answers, true, nil
	default:
		return nil, true, cmp.Or(context.Cause(c.ctx), ctx.Err())
	}
}

// observe keeps track of the bot's own state, and gives m to the exchange that
// it answers. It reports whether the bot itself is m's source.
func (c *conn) observe(m ircmsg.Message) (own bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	own = c.fold(m.Nick()) == c.fold(c.nick)
	switch {
	case own && m.Command == "NICK":
		c.nick, c.source = param(m, 0), ""
	case own && m.Command == "JOIN":
		c.joined[c.fold(param(m, 0))], c.source = true, m.Source
	case own && m.Command == "PART", m.Command == "KICK" && c.fold(param(m, 1)) == c.fold(c.nick):
		delete(c.joined, c.fold(param(m, 0)))
	case m.Command == rplHostHidden:
		c.source = ""
	}
	if x := c.pending; x != nil && x.take(m, c.labels()) {
		c.pending = nil
		close(x.done)
		<-c.slot
	}
	return own
}

// take keeps m if it is part of the answer, and reports whether the answer is complete.
func (x *exchange) take(m ircmsg.Message, labels bool) (complete bool) {
	keep := false
	switch {
	case !labels:
		keep, complete = isFailure(m), m.Command == "PONG" && lastParam(m) == x.token
	case tag(m, "label") == x.token && m.Command == "BATCH":
		x.batch = strings.TrimPrefix(param(m, 0), "+")
	case tag(m, "label") == x.token:
		keep, complete = true, true
	case x.batch != "":
		keep, complete = tag(m, "batch") == x.batch, m.Command == "BATCH" && param(m, 0) == "-"+x.batch
	}
	if keep && len(x.answers) < maxAnswers {
		x.answers = append(x.answers, m)
	}
	return complete
}

// isFailure reports whether m is a line by which a server refuses a command.
func isFailure(m ircmsg.Message) bool {
	number, _ := strconv.Atoi(m.Command)
	return number >= 400 || m.Command == rplTryAgain || m.Command == "FAIL"
}

// describe quotes a failure, whose words are the server's and may hold anything.
func describe(m ircmsg.Message) string { return fmt.Sprintf("%s %q", m.Command, lastParam(m)) }

func (c *conn) currentNick() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.nick
}

// fold maps a name to lower case by a server's CASEMAPPING.
func fold(mapping, name string) string {
	last := byte('^') // in rfc1459, the default, []\^ are the capitals of {}|~
	switch mapping {
	case "ascii":
		last = 'Z'
	case "strict-rfc1459", "rfc1459-strict":
		last = ']'
	case "rfc7613", "rfc8265":
		return strings.ToLower(name)
	}
	folded := []byte(name)
	for i, b := range folded {
		if 'A' <= b && b <= last {
			folded[i] += 'a' - 'A'
		}
	}
	return string(folded)
}
