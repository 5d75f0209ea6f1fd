package dispatch

import (
	"cmp"
	"slices"
	"time"

	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/schemas"
	"github.com/chatweir/chatweir/stages/internal/conversation"
	"github.com/chatweir/chatweir/stages/internal/session"
)

// remember makes a change to a session's conversation. A damaged conversation costs its own entries and never an answer.
func (m *dispatcher) remember(tx step.Tx, sessionID string, change func(*conversation.Writer) error) {
	if sessionID == "" {
		return
	}
	live := m.Roster.Load()
	err := tx.Try(func(tx step.Tx) error {
		writer, err := conversation.Open(tx, sessionID, live.Config.Session.Keep)
		if err != nil {
			return err
		}
		return change(writer)
	})
	if err != nil {
		live.Log.Error("a session's conversation could not be written; a reset starts a new one", "session_id", sessionID)
	}
}

// expireEntry removes a conversation's row that is older than before. A paused
// session's rows don't give way to the disk budget, since a person has yet to read them.
func (m *dispatcher) expireEntry(tx step.Tx, key string, value []byte, before time.Time) (removed bool) {
	if !conversation.RowExpired(value, before) {
		return false
	}
	givesWay := !conversation.RowExpired(value, tx.Now().Add(-m.SessionRetention()))
	if givesWay && session.IsPaused(m.State(record.Recording), conversation.SessionKeyOf(tx, key)) {
		return false
	}
	tx.Delete(key)
	return true
}

// userEntry returns an entry of something that a person said in the run's chat.
func (run *run) userEntry(sender schemas.Sender, messageID, text string, at time.Time) conversation.Entry {
	event := run.event
	author := schemas.Author{Kind: schemas.AuthorUser, ID: sender.ID, Name: cmp.Or(sender.Name, sender.Username, sender.Tag)}
	return conversation.Entry{
		TranscriptEntry: schemas.TranscriptEntry{Role: schemas.RoleUser, Text: text, Time: at, MessageID: messageID, Author: author},
		Channel:         event.Channel, Account: event.Account, ConversationID: event.ConversationID, Person: sender.ID, Ref: event.Ref,
		InGroup: run.prompt.Conversation.Kind != schemas.Direct,
	}
}

// messageEntry returns the entry of the run's own message, click or reaction.
func (run *run) messageEntry() conversation.Entry {
	prompt, facts := run.prompt, run.facts
	entry := run.userEntry(prompt.Sender, run.event.MessageID, prompt.TextForAgent(), time.UnixMicro(run.event.Accepted))
	entry.Person = run.event.SenderID
	entry.Media, entry.Supplemental, entry.Edited, entry.MessageIDs = prompt.Media, prompt.Supplemental, facts.Edited, facts.MessageIDs
	entry.TextEnds = facts.TextEnds
	entry.Interaction, entry.Reaction = facts.Choice(), facts.Reaction
	switch {
	case facts.Reaction != nil:
		entry.Text, entry.MessageID = "", "" // its event may have the id of the message that it is about
	case facts.Answer != nil && facts.Answer.Expired:
		entry.Text, entry.Author = "", schemas.Author{Kind: schemas.AuthorSystem}
	}
	return entry
}

// overheard returns the entries of the group history that the run is shown, less those that the conversation has.
func (run *run) overheard(writer *conversation.Writer) ([]conversation.Entry, error) {
	var entries []conversation.Entry
	for _, said := range run.prompt.History {
		if !said.Sender.IsSelf {
			entry := run.userEntry(said.Sender, said.MessageID, said.Text, said.Timestamp)
			entry.Overheard = true
			entries = append(entries, entry)
		}
	}
	return writer.Unheard(entries)
}

// replaceEntry gives a message that the conversation has already its new text, and reports whether there is such an entry.
func (run *run) replaceEntry(writer *conversation.Writer) (found bool, err error) {
	message := run.messageEntry()
	return writer.Change(func(entry *conversation.Entry) bool {
		if entry.Ref == message.Ref && entry.Role == schemas.RoleUser && !entry.Overheard {
			return true // the same event, tried again
		}
		if !message.Edited || !entry.Edit(&message) {
			return false
		}
		if run.facts.NoRun == "" && len(entry.MessageIDs) <= 1 { // only then are all its files fetched
			entry.Media, entry.Supplemental = message.Media, message.Supplemental
		}
		return true
	})
}

// rememberMessage passes add the run's message, after what was overheard before it, unless the conversation has it already.
func (m *dispatcher) rememberMessage(tx step.Tx, run *run, add func(*conversation.Writer, []conversation.Entry)) {
	run.flags |= remembered
	if run.prompt == nil {
		return
	}
	m.remember(tx, run.facts.SessionID, func(writer *conversation.Writer) error {
		writer.BelongsTo(run.sessionKey())
		entries, err := run.overheard(writer)
		found := false
		if err == nil && (run.facts.Edited || run.isRetry()) {
			found, err = run.replaceEntry(writer)
		}
		if found {
			writer.Append(entries...)
		} else {
			add(writer, append(entries, run.messageEntry()))
		}
		return err
	})
}

// rememberArrival puts the message of a new run into the conversation, to be held there if it waits behind another.
func (m *dispatcher) rememberArrival(tx step.Tx, run *run, waits bool) {
	m.rememberMessage(tx, run, func(writer *conversation.Writer, entries []conversation.Entry) {
		if overheard := len(entries) - 1; waits {
			run.flags |= held
			writer.Hold(entries[overheard], overheard)
			return
		}
		entries[0].Opens = true
		writer.Append(entries...)
	})
}

func (m *dispatcher) rememberInPause(tx step.Tx, run *run) {
	m.rememberMessage(tx, run, func(writer *conversation.Writer, entries []conversation.Entry) { writer.AppendInPause(entries...) })
}

// rememberChange takes an edit or a reaction that starts no run.
func (m *dispatcher) rememberChange(tx step.Tx, run *run) {
	if run.prompt == nil {
		return
	}
	m.remember(tx, run.facts.SessionID, func(writer *conversation.Writer) error {
		if run.facts.Reaction != nil {
			writer.AppendInPause(run.messageEntry()) // like messages in a pause, reactions push out nothing that was said
			return nil
		}
		_, err := run.replaceEntry(writer)
		return err
	})
}

// takeTurn puts a job's message in its place at the conversation's end, as the job begins or ends.
// opens is false for a message that is merged into the one before. It reports whether the job has changed.
func (m *dispatcher) takeTurn(tx step.Tx, run *run, opens bool) (changed bool) {
	if !run.is(remembered) {
		m.rememberArrival(tx, run, false)
		return true
	}
	m.releaseHeld(tx, run, opens, false)
	return false
}

// releaseHeld may be called again after a crash, since the held row is gone by then.
func (m *dispatcher) releaseHeld(tx step.Tx, run *run, opens, inPause bool) {
	if !run.is(held) || run.prompt == nil {
		return
	}
	run.flags &^= held
	m.remember(tx, run.facts.SessionID, func(writer *conversation.Writer) error {
		overheard, err := run.overheard(writer)
		if err != nil {
			return err
		}
		return writer.Release(run.event.Ref, overheard, opens, inPause)
	})
}

// rememberEnding adds a run's last replies to the conversation, after its message.
func (m *dispatcher) rememberEnding(tx step.Tx, run *run, end ending, replies []record.Reply) {
	if end.reason == schemas.ReasonPaused {
		m.releaseHeld(tx, run, false, true)
	}
	m.takeTurn(tx, run, true)
	if !run.visible && end.fromAgent {
		for _, payload := range end.payloads {
			replies = append(replies, record.Reply{Payload: payload, FromAgent: true})
		}
	}
	m.rememberReplies(tx, run, replies...)
}

// rememberReplies adds an entry for each delivery among a run's replies.
func (m *dispatcher) rememberReplies(tx step.Tx, run *run, replies ...record.Reply) {
	var entries []conversation.Entry
	for _, reply := range replies {
		if reply.Op != record.Deliver {
			continue
		}
		event := run.event
		entry := conversation.Entry{
			TranscriptEntry: schemas.TranscriptEntry{Role: schemas.RoleAssistant, Author: schemas.Author{Kind: schemas.AuthorSystem}, DeliveryID: reply.DeliveryID},
			Channel:         event.Channel, Account: event.Account, ConversationID: event.ConversationID, Person: event.SenderID, Ref: event.Ref,
			Notice: !reply.FromAgent, Unshown: !run.visible,
		}
		if reply.FromAgent {
			entry.Author = schemas.Author{Kind: schemas.AuthorAgent, ID: run.attempt.agent.Name}
		}
		entry.Show(reply.Payload, event.MessageID)
		entries = append(entries, entry)
	}
	if len(entries) > 0 {
		m.remember(tx, run.facts.SessionID, func(writer *conversation.Writer) error { writer.Append(entries...); return nil })
	}
}

// rememberSent adds what a person or a program sent as the bot.
func (m *dispatcher) rememberSent(tx step.Tx, r *record.Record, sessionID string, sent *record.Sent) {
	entry := conversation.Entry{
		TranscriptEntry: schemas.TranscriptEntry{Role: schemas.RoleAssistant, Author: sent.Author, DeliveryID: sent.DeliveryID},
		Channel:         r.Channel, Account: r.Account, ConversationID: sent.To,
	}
	entry.Author.Kind = cmp.Or(entry.Author.Kind, schemas.AuthorSystem)
	entry.Show(sent.Payload, "")
	m.remember(tx, sessionID, func(writer *conversation.Writer) error {
		writer.BelongsTo(r.SessionKey)
		writer.Append(entry)
		return nil
	})
}

// rememberDelivery makes a reply's entry say what the person really saw.
func (m *dispatcher) rememberDelivery(tx step.Tx, sessionID string, change *record.DeliveryChange) {
	m.remember(tx, sessionID, func(writer *conversation.Writer) error {
		_, err := writer.Change(func(entry *conversation.Entry) bool {
			if entry.DeliveryID != change.DeliveryID || entry.DeliveryID == "" {
				return false
			}
			if change.Payload != nil {
				entry.Show(*change.Payload, cmp.Or(entry.Reaction, new(schemas.Reaction)).MessageID)
			}
			switch status := change.Status; {
			case status == schemas.Sent:
				entry.Status = ""
			case status.Ended() || status == schemas.Unknown:
				entry.Status = status
			}
			return true
		})
		return err
	})
}

// rememberFile applies change to the files of the newest entry that has one for which it reports true.
func (m *dispatcher) rememberFile(tx step.Tx, sessionID string, change func(*schemas.Media) bool) {
	m.remember(tx, sessionID, func(writer *conversation.Writer) error {
		_, err := writer.Change(func(entry *conversation.Entry) bool { return changeFiles(&entry.Media, &entry.Supplemental, change) })
		return err
	})
}

// changeFiles applies change to each file of the run's message and of those that it quotes, and reports whether it changed any.
func (run *run) changeFiles(change func(*schemas.Media) bool) bool {
	changed := changeFiles(&run.prompt.Media, &run.prompt.Supplemental, change)
	if changed {
		run.event.SetPrompt(run.prompt)
	}
	return changed
}

// changeFiles works on copies, since a running attempt may share the originals.
func changeFiles(media *[]schemas.Media, supplemental **schemas.Supplemental, change func(*schemas.Media) bool) (changed bool) {
	changeEach := func(files *[]schemas.Media) {
		*files = slices.Clone(*files)
		for i := range *files {
			changed = change(&(*files)[i]) || changed
		}
	}
	changeEach(media)
	*supplemental = fit.ChangeExcerpts(*supplemental, func(excerpt *schemas.Excerpt) { changeEach(&excerpt.Media) })
	return changed
}
