package irc

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ergochat/irc-go/ircmsg"
	"github.com/google/uuid"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
)

const (
	// maxWaiting lines may wait to be stored. Beyond that the server has to hold them.
	maxWaiting = 1024
	// upkeepEvery is how often the connection is probed, and lost channels and a lost nick are asked for again.
	upkeepEvery = time.Minute
	// storeGrace is how long lines already read may take to be stored once Receive must end and the connection has.
	storeGrace = 2 * time.Second
)

// receivedLine is a line on its way to the inbox.
type receivedLine struct {
	raw channel.Raw
	at  time.Time
}

// Receive's checkpoint is the server's time of the newest stored line. Its only
// use is to tell, in the history that some servers play on a join, what the bot missed.
func (a *adapter) Receive(ctx context.Context, inbox channel.Inbox) error {
	checkpoint, err := inbox.Checkpoint(ctx)
	if err != nil {
		return fmt.Errorf("read the checkpoint: %w", err)
	}
	since, _ := time.Parse(time.RFC3339, string(checkpoint))
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, c.quit)()

	// Storing is apart from reading, so that a slow log holds up no PONG and no receipt.
	waiting := make(chan receivedLine, maxWaiting)
	if since.IsZero() && !c.loggedInAt.IsZero() {
		waiting <- receivedLine{at: c.loggedInAt}
	}
	storeCtx, stopStoring := context.WithCancel(context.WithoutCancel(ctx))
	defer stopStoring()
	defer context.AfterFunc(ctx, func() {
		<-c.ctx.Done()
		time.AfterFunc(storeGrace, stopStoring)
	})()

	var group sync.WaitGroup
	defer group.Wait()
	group.Go(func() { a.store(storeCtx, inbox, waiting, since) })
	group.Go(func() { a.keepUp(c) })
	defer close(waiting)

	histories := map[string]bool{} // These are the open batches that hold old lines.
	for {
		m, line, err := c.read()
		if ctx.Err() != nil && err != nil {
			return ctx.Err()
		} else if err != nil {
			return fmt.Errorf("%s: %w", a.address, err)
		}
		own := c.observe(m)
		switch batch := param(m, 0); {
		case m.Command == "BATCH" && (param(m, 1) == "chathistory" || param(m, 1) == "znc.in/playback"):
			histories[strings.TrimPrefix(batch, "+")] = true
		case m.Command == "BATCH":
			delete(histories, strings.TrimPrefix(batch, "-"))
		case isWorthStoring(m) && !own && (!histories[tag(m, "batch")] || wasMissed(m, since)):
			waiting <- receivedLine{raw: c.raw(m, line), at: serverTime(m)}
		}
	}
}

// isWorthStoring leaves out the server's own notices and signs of typing, which come all the time and are no messages.
func isWorthStoring(m ircmsg.Message) bool {
	switch m.Command {
	case "NOTICE":
		return strings.Contains(m.Source, "!")
	case "TAGMSG":
		return reactionIn(m) != nil
	}
	return isFromAPerson(m.Command)
}

// wasMissed reports whether a line of history may have come while the bot was away.
func wasMissed(m ircmsg.Message, since time.Time) bool {
	if since.IsZero() {
		return false
	}
	if tag(m, "msgid") == "" {
		return serverTime(m).After(since)
	}
	// History may keep whole seconds only. The id catches what this lets through twice.
	return !serverTime(m).Before(since.Truncate(time.Second))
}

func (c *conn) raw(m ircmsg.Message, line string) channel.Raw {
	meta := map[string]string{metaNick: c.currentNick()}
	if mapping := c.supports["CASEMAPPING"]; mapping != "" {
		meta[metaCaseMapping] = mapping
	}
	if types := c.supports["CHANTYPES"]; types != "" {
		meta[metaChannelTypes] = types
	}
	if tag(m, "msgid") == "" {
		// Made here and not in Ingest, so that a line that is stored twice is one message.
		meta[metaID] = localID()
	}
	return channel.Raw{Data: []byte(line), Meta: meta}
}

const localPrefix = "local-"

func localID() string { return localPrefix + uuid.NewString() }

// store gives the inbox whatever has arrived since its last call. The server
// will not repeat a line, so it goes on trying for as long as ctx lets it.
func (a *adapter) store(ctx context.Context, inbox channel.Inbox, waiting <-chan receivedLine, newest time.Time) {
	for first := range waiting {
		batch := []receivedLine{first}
		for range len(waiting) {
			batch = append(batch, <-waiting)
		}
		var raws []channel.Raw
		var checkpoint []byte
		for _, h := range batch {
			if h.raw.Data != nil {
				raws = append(raws, h.raw)
			}
			if h.at.After(newest) {
				newest, checkpoint = h.at, h.at.AppendFormat(nil, time.RFC3339Nano)
			}
		}
		for pauses := web.NewBackoff(50*time.Millisecond, 5*time.Second); ; {
			err := inbox.Accept(ctx, checkpoint, raws...)
			if err == nil {
				break
			}
			if ctx.Err() != nil {
				a.log.Error("IRC messages are lost: they could not be stored before the connector stopped", "count", len(raws), "error", err)
				break
			}
			a.log.Warn("IRC messages can't be stored yet", "count", len(raws), "error", err)
			_ = web.Sleep(ctx, pauses.NextBackOff()) // If the pause is cut short, one last try follows.
		}
	}
}

// keepUp joins the channels, opens the connection to sends, and looks after it until it ends.
func (a *adapter) keepUp(c *conn) {
	defer a.live.CompareAndSwap(c, nil)
	ask := func(name string, params ...string) []ircmsg.Message {
		ctx, cancel := context.WithTimeout(c.ctx, upkeepEvery)
		defer cancel()
		answers, _, err := c.do(ctx, command(name, params...))
		if err != nil {
			c.fail(fmt.Errorf("the server did not answer %s: %w", name, err))
		}
		return answers
	}
	if mode := c.supports["BOT"]; mode != "" {
		ask("MODE", c.currentNick(), "+"+mode)
	}
	warned := map[string]bool{}
	for first := true; ; first = false {
		for _, entry := range a.options.Channels {
			words := strings.Fields(entry)
			if c.isIn(words[0]) {
				continue
			}
			answers := ask("JOIN", words...)
			if i := slices.IndexFunc(answers, isFailure); i >= 0 && !c.isIn(words[0]) && !warned[entry] {
				warned[entry] = true
				a.log.Warn("an IRC channel can't be joined; trying again each minute", "irc_channel", words[0], "error", describe(answers[i]))
			}
		}
		if first && c.ctx.Err() == nil {
			a.live.Store(c)
			a.log.Info("connected to IRC", "server", a.address, "nick", c.currentNick())
		}
		if web.Sleep(c.ctx, upkeepEvery) != nil {
			return
		}
		if c.fold(c.currentNick()) != c.fold(a.options.Nick) {
			ask("NICK", a.options.Nick)
		} else {
			ask("PING", "alive")
		}
	}
}

func (c *conn) isIn(name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.joined[c.fold(name)]
}
