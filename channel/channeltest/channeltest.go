// Package channeltest proves that an adapter keeps the promises that chatweir's
// delivery guarantees rest on: each capability that it declares, idempotency by
// key, honest errors, deadlines and both phases of admission.
//
// The proofs post about thirty messages to one destination, and leave them there.
package channeltest

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
)

// Message is a message as the people in a conversation see it, with edits applied.
type Message struct {
	// ID is the platform's id, or empty if the far side can't tell.
	ID, Text, ThreadID, ReplyToID string
	// Media counts its attachments.
	Media int
	// Files are those attachments whose bytes the platform was given.
	Files   []File
	Silent  bool
	Buttons []schemas.PartButton
	// Reactions are the bot's, as Unicode emoji.
	Reactions []string
	// Mentions are the ids of the people whom it notified. A mention of everyone counts as any other id.
	Mentions []string
	// Template is the name of the template that it was made from.
	Template string
}

// File is an attachment as a person downloads it.
type File struct {
	Name string
	Data []byte
}

// Config is an adapter, and the means to watch and upset its platform. A proof
// that needs a field that is left out ends as unverified.
type Config struct {
	// Adapter is required. If it can send only while it receives, start it first.
	Adapter channel.Adapter
	// Profile is what to prove. Nil means the adapter's own.
	Profile *channel.Profile
	// To is a destination that takes messages, and is required. ThreadID is a thread in it.
	To, ThreadID string
	// Media is an attachment that the platform takes.
	Media schemas.Media
	// Files is the store that the adapter was opened with: the Files of its [Account].
	Files channel.Files
	// Person is the id of somebody in To, whom a part may mention.
	Person string
	// Template is one that the platform has approved.
	Template *schemas.Template
	// Visible returns what the far side shows in a destination and its threads,
	// oldest first. It is asked repeatedly, so it may lag.
	Visible func(ctx context.Context, to string) ([]Message, error)
	// Typing reports whether the far side shows the bot typing.
	Typing func(to string) bool
	// Click has a person press a button of a message in To, and returns the event that the adapter makes of it.
	Click func(ctx context.Context, messageID string, button schemas.PartButton) (schemas.Event, error)
	// PostFile has a person post a file in To, and returns the event that the adapter makes of it.
	PostFile func(ctx context.Context, file File) (schemas.Event, error)
	// LoseNextAnswer makes the platform commit the next send and drop its answer.
	LoseNextAnswer func()
	// RejectedTo is a destination that the platform refuses for good.
	RejectedTo string
	// DeniedTo is a destination that the adapter's Admit refuses.
	DeniedTo string
}

// Run makes each proof a subtest. One that is unverified passes, and logs why.
func Run(t *testing.T, c Config) {
	t.Helper()
	s := newSuite(c)
	for _, p := range s.proofs() {
		passed := t.Run(p.name, func(t *testing.T) {
			switch finding := s.prove(t.Context(), p); finding.Level {
			case levelError:
				t.Errorf("%s\n%s", finding.Message, finding.Fix)
			case levelUnverified:
				t.Log("unverified:", finding.Message)
			}
		})
		if !passed && p.vital {
			return
		}
	}
}

// Check runs the proofs and returns a finding for each: ok, unverified or error.
// It stops early if ctx ends, or if the adapter can't send at all.
func Check(ctx context.Context, c Config) []schemas.Finding {
	s := newSuite(c)
	var findings []schemas.Finding
	for _, p := range s.proofs() {
		finding := s.prove(ctx, p)
		if findings = append(findings, finding); finding.Level == levelError && (p.vital || ctx.Err() != nil) {
			break
		}
	}
	return findings
}

const (
	levelOK         = "ok"
	levelUnverified = "unverified"
	levelError      = "error"
)

// verdict ends a proof before its last line. A proof reads like a test: as t.Fatal and t.Skip do,
// [failIf] and [unverifiedIf] don't return, but unwind to [suite.prove], which makes a finding of the verdict.
type verdict struct{ level, message string }

func failIf(flawed bool, format string, args ...any) {
	if flawed {
		panic(verdict{levelError, fmt.Sprintf(format, args...)})
	}
}

func failOn(err error) { failIf(err != nil, "%v", err) }

// unverifiedIf ends a proof that has found no fault but can't be completed.
func unverifiedIf(stuck bool, format string, args ...any) {
	if stuck {
		panic(verdict{levelUnverified, fmt.Sprintf(format, args...)})
	}
}

type proof struct {
	name string
	// promise is what a pass shows, and what a failure must restore.
	promise string
	run     func()
	// vital means that after a failure the later proofs would say nothing new.
	vital bool
}

func (s *suite) proofs() []proof {
	var proofs []proof
	add := func(applies bool, p proof) {
		if applies {
			proofs = append(proofs, p)
		}
	}
	capability := func(c schemas.Capability, promise string, run func()) {
		add(s.can(c), proof{name: string(c), promise: promise, run: run})
	}
	_, pings := s.Adapter.(channel.Pinger)
	_, probes := s.Adapter.(channel.Prober)
	_, fetches := s.Adapter.(channel.Fetcher)
	_, admits := s.Adapter.(channel.Admitter)

	add(true, proof{"profile", "each declared capability exists and is implemented", s.declared, true})
	add(pings, proof{"ping", "a ping is answered within a second", s.ping, true})
	add(true, proof{"send", "a part shows once, under the id in its answer", s.plainSend, true})
	add(probes, proof{"probe", "a probe succeeds while sends do, and posts nothing", s.probePostsNothing, false})
	add(true, proof{"parts", "parts show in order, also when their texts are the same", s.parts, false})
	add(true, proof{"max_length", "a part of the greatest length arrives whole", s.longest, false})
	capability(schemas.CanReplyTo, "a part anchors to reply_to_id", s.replyTo)
	capability(schemas.CanThread, "a part lands in thread_id", s.thread)
	capability(schemas.CanMedia, "a part's media is attached", s.media)
	add(s.can(schemas.CanMedia), proof{"stored_file", "a stored file shows once, with its name and bytes, and its upload shows nothing", s.storedFile, false})
	add(fetches, proof{"fetch", "a person's file is fetched with its name and bytes", s.fetch, false})
	capability(schemas.CanSilent, "a silent part doesn't notify", s.silent)
	capability(schemas.CanType, "typing shows", s.typing)
	capability(schemas.CanEdit, "an edit replaces the text in place, and may be repeated", s.edit)
	capability(schemas.CanDelete, "a delete removes that message alone", s.remove)
	capability(schemas.CanReconcile, "reconcile tells a visible part from one that was never sent, and posts nothing", s.reconcile)
	capability(schemas.CanButtons, "buttons show even with a long label, a click gives its token back, and an edit removes them", s.buttons)
	capability(schemas.CanReact, "a reaction shows on its message, and may be repeated", s.react)
	capability(schemas.CanMention, "a part notifies the people in mentions, and nobody else", s.mention)
	capability(schemas.CanTemplate, "a template is sent in place of the text", s.template)
	add(s.profile.IdempotentFor > 0, proof{"idempotency", "a repeated key shows once and keeps its id", s.idempotency, false})
	add(true, proof{"rejected", "a refusal for good is answered as rejected", s.rejected, false})
	add(true, proof{"deadline", "a send whose deadline has passed is abandoned", s.deadline, false})
	for _, phase := range []channel.Phase{channel.Live, channel.Recovery} {
		add(admits || s.DeniedTo != "", proof{"admission_" + string(phase), "admission refuses the denied destination and no other", s.admission(phase), false})
	}
	// Last, since losing an answer may cost the adapter its connection.
	add(true, proof{"lost_answer", "a send whose answer is lost is unknown, and shows once", s.lostAnswer, false})
	return proofs
}

func (s *suite) prove(ctx context.Context, p proof) (finding schemas.Finding) {
	s.ctx = ctx
	defer func() {
		switch ending := recover().(type) {
		case nil:
		case verdict:
			finding = schemas.Finding{Check: p.name, Level: ending.level, Message: ending.message}
			if ending.level == levelError {
				finding.Fix = s.fixFor(p)
			}
		default:
			panic(ending)
		}
	}()
	p.run()
	return schemas.Finding{Check: p.name, Level: levelOK, Message: p.promise}
}

func (s *suite) fixFor(p proof) string {
	if s.can(schemas.Capability(p.name)) {
		return fmt.Sprintf("Make sure that %s, or don't declare %s.", p.promise, p.name)
	}
	return "Make sure that " + p.promise + "."
}

func (s *suite) can(c schemas.Capability) bool { return slices.Contains(s.profile.Capabilities, c) }
