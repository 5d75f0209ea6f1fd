package cli

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/internal/cli/screen"
	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

const absentID = "01900000-0000-7000-8000-000000000000"

// troubled returns a service of two partitions whose replies to c1, c2 and c3 were sent, rejected and unknown.
func troubled(t *testing.T) (shell, *rig.Platform, map[string]string) {
	s, platform := online(t, openToAll+"\npartitions: 2")
	platform.Script(func(part schemas.Part) *schemas.ConnectorAnswer {
		switch part.To {
		case "c2":
			return &schemas.ConnectorAnswer{Status: schemas.AttemptRejected, Code: "gone", Error: "no \x1b[31mchat"}
		case "c3":
			return &schemas.ConnectorAnswer{Status: schemas.AttemptUnknown}
		}
		return platform.Post(part)
	})
	s.Publish("demo.main", rig.DM("m1", "c1", "a"), rig.DM("m2", "c2", "b\x1b]0;title\a\nnext"), rig.DM("m3", "c3", "c"))
	ids := map[string]string{}
	for _, d := range s.await(3, "--status sent,failed --status unknown") {
		ids[d.To] = d.ID
	}
	platform.Script(platform.Post)
	return s, platform, ids
}

func TestLookingAtDeliveries(t *testing.T) {
	s, _, ids := troubled(t)
	s.ok("outbox list").says("^ID +CHANGED", ids["c2"]+`.* failed +rejected: gone +demo.main +c2 +b\\x1b\]0;title\\x07 next$`)
	want(t, "the newest", s.await(1, "--newest-first --limit 1")[0].ID, max(ids["c1"], ids["c2"], ids["c3"]))
	s.await(1, "--status FAILED --channel Demo --code gone --since 1h")
	s.ok("outbox list --until 1h").says("No delivery matches")
	s.ok("outbox causes").says("^1 +demo.main +failed +rejected +gone$")
	s.ok("outbox show", " "+strings.ToUpper(ids["c2"])+"\r").says("^status +failed: rejected: gone", "^ +next$", "^1/1 +send .* rejected +gone", "outbox replay "+ids["c2"])
	s.exits(1, "outbox show", ids["c1"], absentID).says("^receipt +p0", "found no delivery "+absentID)
	s.ok("status").says(`^1 `, `^demo.main +ok +0 +0 +0 +0 +1 +1`, "2 deliveries failed or unknown")

	for _, id := range []string{"m1", "m2", "m3"} {
		s.Outcome(id)
	}
	s.ok("trace m1").says(`(?s)^m1  dispatch$.*ingest.*agent echo.*finalize.*sent to c1  receipt p0\n\z`)
	s.ok("trace --conversation c3").says(`→ .*outbox resolve ` + ids["c3"] + ` .*\n\z`)
	s.ok("trace --limit 2").says(`(?s)\Am3 .*^m2 .*older events`)
	want(t, "traces", len(rowsOf[schemas.Trace](s.ok("trace --json"))), "3")
	s.exits(1, "trace m9").says("found no trace of m9")
}

func TestReplay(t *testing.T) {
	s, platform, ids := troubled(t)
	s.ok("outbox replay --dry-run").says(ids["c2"]+" +replay .*sent again", ids["c3"]+" +skip .*--include-unknown", `Would replay 1 delivery \(1 skipped\)`)
	s.await(1, "--status failed")

	s.ok("outbox pause")
	job := rowsOf[schemas.Change](s.ok("outbox replay --status failed --yes --json").says("To cancel it"))[0].Job
	s.ok("outbox jobs").says(job + " .* running +1 .*" + regexp.QuoteMeta(actor()[:3]))
	s.ok("outbox resume")
	s.ok("outbox jobs --wait", job).says("The replay is done: 1 sent")
	s.ok("outbox jobs cancel", job).says("skip")
	s.exits(1, "outbox jobs --json", absentID).says("found no replay job")

	platform.Script(func(schemas.Part) *schemas.ConnectorAnswer {
		return &schemas.ConnectorAnswer{Status: schemas.AttemptRejected}
	})
	s.exits(1, "outbox replay", ids["c3"], "--include-unknown", "--wait").says("1 delivery failed again")
	s.exits(1, "outbox replay", absentID).says("found no delivery " + absentID)
	want(t, "texts of c2", len(platform.Texts("c2")), "1")
	s.ok("actions").says("outbox.replay +1 +--status failed", "outbox.pause")
}

func TestABulkChangeAsks(t *testing.T) {
	s, _, _ := troubled(t)
	answer := func(typed string) (string, error) {
		var out strings.Builder
		a := &app{Screen: screen.New(strings.NewReader(typed), &out, &out), target: &target{Server: s.URL, Namespace: "chatweir"}}
		a.Interactive = true
		defer a.disconnect()
		var cancel outboxCancelCmd
		cancel.Status = words{"failed", "sent"}
		err := cancel.Run(t.Context(), a)
		return out.String(), err
	}
	for _, typed := range []string{"", "\n", "no\n"} {
		asked, err := answer(typed)
		want(t, "after "+typed, fmt.Sprint(asked, err), "Cancel 1 delivery (1 skipped)? [y/N] nothing was changed; --dry-run shows the rows")
	}
	s.await(0, "--status cancelled")
	_, err := answer("Y\r\n")
	rig.Must(t, err)
	s.await(1, "--status cancelled")
}

func TestDecisions(t *testing.T) {
	s, platform, ids := troubled(t)
	s.ok("outbox resolve --as Sent --dry-run", ids["c3"]).says("Would resolve 1 delivery")
	s.ok("outbox resolve --as sent", ids["c3"]).says("Resolved 1 delivery")
	s.ok("outbox cancel", ids["c2"]).says("Cancelled 1 delivery")
	s.await(2, "--status sent")

	s.ok("outbox pause --channel demo").says(`\ASending is now paused on all accounts of demo.\n\z`)
	s.ok("outbox pause --channel demo").says("is already paused")
	s.ok("status").says("demo.main is paused: chatweir outbox resume")
	want(t, "rows", len(rowsOf[schemas.Change](s.ok("outbox resume --json"))), "1")
	s.ok("outbox deny --to c1").says("Sending to c1 is now denied")
	s.exits(1, "send hi --to c1", onMain...).says("admission_rejected", "denials")
	s.ok("outbox allow --to c1")

	_, err := s.Conn.Subscribe("chatweir.hook.message_sending", func(m *nats.Msg) { _ = m.Respond([]byte(`{"action":"hold"}`)) })
	rig.Must(t, err)
	s.Configure(strings.Replace(openToAll, "dm:", "hooks: [message_sending], dm:", 1) + "\npartitions: 2")
	s.ok("reload")
	s.ok("send held --to c1", onMain...)
	s.ok("outbox approve", s.await(1, "--status held")[0].ID).says("Approved 1 delivery")
	s.await(3, "--status sent")
	want(t, "texts", platform.Texts("c1"), "[a held]")
}

func TestInbound(t *testing.T) {
	s, _ := online(t, openToAll)
	routed := rig.DM("m1", "c1", "hi")
	s.piping(strings.Replace(jsonLines(routed), "{", `{"route":{"session_key":"k"},`, 1)+`{"id":"m2"}`).ok("publish -", onMain...)
	s.Outcome("m2")
	s.ok("inbound list").says("m1 +invalid +route: ", "m2 +invalid")
	s.Configure(strings.Replace(openToAll, "dm:", "trust_routes: true, dm:", 1))
	s.ok("reload")
	s.ok("inbound retry", s.Outcome("m1").Ref).says("Retrying 1 event")
	s.await(1, "--status sent")
	s.ok("inbound discard --message-id m2 --yes").says("Discarded 1 event")
	s.ok("inbound list").says("No quarantined event")
	s.exits(1, "inbound retry", absentID).says("found no event")
}

func TestPairingAndSessions(t *testing.T) {
	s, platform := online(t, "agents: {echo: {type: echo, transcript: 5}}\nchannels: {demo: {main: {}}}")
	say := func(id, text string) string {
		s.Publish("demo.main", rig.DM(id, "ada", text))
		return s.Outcome(id).Reason
	}
	say("m1", "hi")
	code := rowsOf[schemas.Pairing](s.ok("pairing list --json"))[0].Code
	s.ok("trace m1").says("authorize .* drop: pairing_required", "→ .*chatweir pairing approve "+code)
	s.exits(1, "pairing approve NOPE").says("found no pairing NOPE")
	s.ok("pairing approve", strings.ToLower(code)).says("Approved 1 pairing")
	s.ok("pairing list --status approved").says("approved +demo.main +ada")

	say("m2", "marmalade")
	session := rowsOf[schemas.Session](s.ok("sessions list --json"))[0]
	s.ok("sessions show", session.SessionKey).says(`^user .*\n  marmalade$`, `^(agent|assistant).*\n  marmalade$`)
	s.ok("sessions pause --sender ada").says("Paused 1 session")
	s.ok("sessions list --status paused").says(regexp.QuoteMeta(session.SessionKey) + " +paused +echo")
	want(t, "while paused", say("m3", "x"), "paused")
	s.ok("sessions resume", session.SessionKey).says("Resumed 1 session")
	s.ok("sessions reset", session.SessionKey).says("Reset 1 session")
	want(t, "the id is kept", rowsOf[schemas.Session](s.ok("sessions show --json", session.SessionKey))[0].SessionID == session.SessionID, "false")
	s.exits(1, "sessions show nope").says("found no session nope")

	s.ok("pairing revoke --sender ada").says("Revoked 1 pairing")
	s.exits(1, "pairing revoke --sender ada").says("found no pairing of the sender ada")
	want(t, "after the revocation", say("m4", "x"), "pairing_required")
	wait.Until(t, "the echo", func() bool { return strings.Contains(fmt.Sprint(platform.Texts("ada")), "marmalade") })
}
