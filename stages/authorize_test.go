package stages

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/engine/ops"
	"github.com/chatweir/chatweir/internal/engine/record"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/testkit/steptest"
	"github.com/chatweir/chatweir/schemas"
)

func (f *frontRig) pairings(status ...string) []schemas.Pairing {
	return steptest.Rows[schemas.Pairing](f.Rig, ops.PairingList, schemas.OpRequest{Filter: schemas.Filter{Status: status}})
}

func (f *frontRig) approve(code string) int {
	return len(steptest.Rows[schemas.Change](f.Rig, ops.PairingApprove, schemas.OpRequest{IDs: []string{code}}))
}

// notices returns the text of each reply that rides a result, after the account that it leaves through.
func (f *frontRig) notices() (notices []string) {
	for _, r := range f.results() {
		replies, err := r.Replies.Get()
		if err != nil {
			f.T.Fatal(err)
		}
		for _, reply := range *replies {
			frontWant(f.T, "deliveries", r.Deliveries, []string{reply.DeliveryID})
			notices = append(notices, r.Account+reply.Account+" to "+reply.Plan.To+": "+reply.Payload.Text)
		}
	}
	return notices
}

func (f *frontRig) wantLast(want string) {
	f.T.Helper()
	frontWant(f.T, "outcome of "+f.last().MessageID, strings.TrimSpace(string(f.last().Admission)+" "+f.last().Reason), want)
}

func TestPairing(t *testing.T) {
	config := frontConfig("", "    sales: {groups: {policy: open, allow_from: [ana]}}")
	f := startFront(t, config)
	toSales := func(event, want string) {
		t.Helper()
		f.Publish("demo", "sales", []byte(event))
		f.wantLast(want)
	}
	for i := range 5 {
		toSales(frontDM(fmt.Sprint("m", i), "cy", "let me in"), "drop pairing_required")
		f.Restart()
	}
	code := f.pairings()[0].Code
	if notices := f.notices(); len(notices) != 1 || !strings.HasPrefix(notices[0], "sales to cy: ") || !strings.Contains(notices[0], code) {
		t.Errorf("notices = %q, want one through sales with the code %s", notices, code)
	}
	if !regexp.MustCompile(`^[A-HJ-NP-Z2-9]{8}$`).MatchString(code) {
		t.Errorf("code = %q", code)
	}
	frontWantIn(t, "hint", f.last().Hint, "`chatweir pairing approve "+code+"`")
	steptest.Rows[schemas.Change](f.Rig, ops.PairingApprove, schemas.OpRequest{IDs: []string{code}, DryRun: true})
	frontWant(t, "pending after a dry run", f.Status().PendingPairings, 1)

	frontWant(t, "approvals: a wrong code, a typed one, a used one", []int{f.approve("WRONG234"), f.approve(" " + strings.ToLower(code) + "\n"), f.approve(code)}, []int{0, 1, 0})
	frontWant(t, "pending and approved", []int{len(f.pairings()), len(f.pairings("approved"))}, []int{0, 1})
	toSales(frontDM("in", "cy", "hi"), "dispatch")
	toSales(frontGroup("group", "cy", "hi", frontMention), "drop sender_denied")
	f.send(frontDM("main", "cy", "hi"))
	f.wantLast("drop pairing_required")

	f.load(t, frontConfig("", "    sales: {dm: {policy: allowlist}}"))
	toSales(frontDM("allowlist", "cy", "hi"), "drop dm_denied")
	f.load(t, config)
	revoked := steptest.Rows[schemas.Change](f.Rig, ops.PairingRevoke, schemas.OpRequest{Filter: schemas.Filter{Account: "sales", Sender: "cy"}})
	frontWant(t, "revoked", revoked, []schemas.Change{{ID: "cy", Action: "revoke", Reason: "approved", Channel: "demo", Account: "sales", To: "cy"}})
	toSales(frontDM("out", "cy", "hi"), "drop pairing_required")
}

func TestPairingLimitsAndExpiry(t *testing.T) {
	f := startFront(t, frontConfig(""))
	for _, sender := range []string{"a", "b", "c", "d"} {
		f.send(frontDM("m1", sender, "hi"))
	}
	first := f.pairings()
	f.Advance(59 * time.Minute)
	f.send(frontDM("m2", "a", "again"))
	frontWant(t, "requests after a repeat", f.pairings(), first)
	frontWant(t, "requests and notices", []int{len(first), len(f.notices())}, []int{4, 3})

	f.Advance(time.Minute)
	frontWant(t, "approved when expired, and pending", []int{f.approve(first[0].Code), f.Status().PendingPairings}, []int{0, 0})
	f.send(frontDM("m3", "d", "hi"), frontDM("m3", "a", "hi"))
	frontWant(t, "notices", len(f.notices()), 5)
	f.Advance(62 * time.Minute)
	if f.holds(pairingPending) {
		t.Error("expired requests stay in the state")
	}
	for _, op := range []string{ops.PairingApprove, ops.PairingRevoke} {
		if _, err := steptest.Try[schemas.Change](f.Rig, step.Call{Op: op}); err == nil {
			t.Errorf("%s applied to everyone", op)
		}
	}
}

func TestAFourthStrangerIsListedAndCanBeApproved(t *testing.T) {
	f := startFront(t, frontConfig(""))
	for i := range 200 {
		f.send(frontDM("m1", fmt.Sprintf("s%03d", i), "hi"))
	}
	listed := f.pairings()
	frontWant(t, "listed, counted and told", []int{len(listed), f.Status().PendingPairings, len(f.notices())}, []int{103, 103, 3})

	frontWant(t, "approved", f.approve(listed[3].Code), 1)
	f.send(frontDM("m2", listed[3].SenderID, "hi"))
	frontWant(t, "admission", f.last().Admission, schemas.Dispatch)

	f.approve(listed[0].Code)
	f.send(frontDM("m2", listed[4].SenderID, "hi"))
	frontWant(t, "notices once there is room", len(f.notices()), 4)
	frontWantIn(t, "the hint", f.last().Hint, listed[4].Code)
}

func TestRevokeLeavesAStaleRowAndSaysWhatStillAdmits(t *testing.T) {
	f := startFront(t, frontConfig(""))
	f.send(frontDM("m1", "cy", "hi"))
	f.approve(f.pairings()[0].Code)
	revoke := func(status string) schemas.Change {
		return steptest.Rows[schemas.Change](f.Rig, ops.PairingRevoke, schemas.OpRequest{Filter: schemas.Filter{Sender: "cy", Status: []string{status}}})[0]
	}
	stale := revoke("pending")
	frontWant(t, "action", stale.Action, schemas.ActionSkip)
	frontWantIn(t, "detail", stale.Detail, "approved")
	f.send(frontDM("m2", "cy", "hi"))
	frontWant(t, "admitted by the approval", f.facts(f.last()).Paired, true)

	f.load(t, frontConfig("dm: {allow_from: [cy]}"))
	frontWantIn(t, "detail", revoke("approved").Detail, "dm.allow_from")
}

func TestLimitReplyIsSentOnceAWindow(t *testing.T) {
	f := startFront(t, frontConfig(frontOpen+", sender_rate: 1, limit_reply: Slow down"))
	for minute := range 2 {
		for i := range 4 {
			f.send(frontDM(fmt.Sprint("m", minute, i), "ana", "hi"))
		}
		frontWant(t, "notices", len(f.notices()), minute+1)
		f.Advance(time.Minute)
	}
}

func TestAHintNamesTheKeyThatDecided(t *testing.T) {
	f := startFront(t, frontConfig("groups: {policy: open, require_mention: false, overrides: {g1: {require_mention: true, allow_from: [ana]}}}"))
	f.send(frontGroup("m1", "ana", "hi"))
	frontWantIn(t, "hint", f.last().Hint, "groups.overrides.g1.require_mention: false")
	f.send(frontGroup("m2", "bo", "hi"))
	frontWantIn(t, "hint", f.last().Hint, "groups.overrides.g1.allow_from")
}

func TestNoPairingNoticeWhereNothingIsVisible(t *testing.T) {
	for account, field := range map[string]string{"observe_only: true": `"x":0`, "": `"reply":{"mode":"none"}`, "dm: {}": `"admission":{"kind":"observe_only"}`} {
		f := startFront(t, frontConfig(account))
		f.send(frontDM("m1", "cy", "hi", field))
		frontWant(t, "notices and requests with "+account+field, []int{len(f.notices()), len(f.pairings())}, []int{0, 1})
	}
}

func TestObserveOnly(t *testing.T) {
	f := startFront(t, frontConfig("dm: {policy: open}, groups: {policy: open, overrides: {g1: {observe_only: true}}}"))
	f.send(frontGroup("m1", "ana", "hi", frontMention), frontDM("m2", "g1", "hi"), frontGroup("m3", "ana", "hi"))
	f.wantOutcomes("m1 observe_only", "m2 dispatch", "m3 drop missing_mention")
}

func TestBotLoopStopsAtTheCap(t *testing.T) {
	const bot = `"sender":{"is_bot":true}`
	f := startFront(t, frontConfig(frontOpen))
	f.send(frontGroup("ignored", "b", "hi", bot, frontMention))
	f.wantLast("drop bot")

	f.load(t, frontConfig(frontOpen+", allow_bots: true"))
	for i := range botRunsPerMinute {
		f.send(frontGroup(fmt.Sprint("m", i), "b", "hi", bot, frontMention))
		f.wantLast("dispatch")
		f.Advance(time.Second)
	}
	f.Restart()
	f.send(frontGroup("over", "b", "hi", bot, frontMention))
	f.wantLast("drop bot_loop")
	f.send(frontGroup("person", "ana", "hi", frontMention), frontDM("elsewhere", "b", "hi", bot))
	f.Advance(40 * time.Second)
	f.send(frontGroup("later", "b", "hi", bot, frontMention))
	frontWant(t, "runs", len(f.runs()), botRunsPerMinute+3)
}

func TestSenderRateCountsOnlyRuns(t *testing.T) {
	f := startFront(t, frontConfig(frontOpen+", sender_rate: 2"))
	f.send(frontGroup("m0", "ana", "chatter"), frontDM("m1", "ana", "a"), frontGroup("m2", "ana", "b", frontMention),
		frontDM("m3", "ana", "c"), frontDM("m4", "ana", "/stop"), frontDM("m5", "bo", "d"))
	f.Advance(time.Minute)
	f.send(frontDM("m6", "ana", "e"))
	f.wantOutcomes("m0 drop missing_mention", "m1 dispatch", "m2 dispatch", "m3 drop rate_limited", "m4 dispatch", "m5 dispatch", "m6 dispatch")
}

// The connector's helpers and the gates together, for a bot named weir.
func TestMentionsAndCommandsByName(t *testing.T) {
	f := startFront(t, frontConfig(frontOpen+", commands: {allow_from: [ana]}"))
	for i, typed := range []string{"@weir_test hi", "write to jo@weir.example", "@Weir, hi", "/status@otherbot", "/status@weir"} {
		text, _ := channel.CommandFor(typed, "weir")
		f.send(frontGroup(fmt.Sprint("m", i), "ana", text, fmt.Sprintf(`"mentions":{"mentioned":%t}`, channel.Mentions(text, "weir"))))
	}
	f.wantTexts("@Weir, hi", "/status")
	frontWant(t, "command_authorized", []bool{f.runs()[0].CommandAuthorized, f.runs()[1].CommandAuthorized}, []bool{false, true})
}

func TestEmptyGroupAllowlistAdmitsNobody(t *testing.T) {
	f := startFront(t, frontConfig(""))
	f.send(frontGroup("m1", "ana", "private", frontMention), frontGroup("m2", "ana", "private"))
	f.wantOutcomes("m1 drop group_denied", "m2 drop group_denied")
	frontWantIn(t, "hint", f.last().Hint, "Add g1 to groups.allow")
	if len(f.notices()) > 0 || f.holds("private") {
		t.Error("a denied group got a notice, or its text was kept")
	}
}

func TestOwnCommandsStayOpen(t *testing.T) {
	f := startFront(t, frontConfig(frontOpen+", commands: {allow_from: [ana]}"))
	f.send(frontGroup("m1", "bo", "chatter"), frontGroup("m2", "bo", "/new", frontMention), frontGroup("m3", "ana", "/new"))
	frontWant(t, "command", f.facts(f.last()).Command, record.CommandNew)
	f.send(frontGroup("m4", "ana", "hi", frontMention))
	f.wantOutcomes("m1 drop missing_mention", "m2 drop command_denied", "m3 dispatch", "m4 dispatch")
	frontWant(t, "histories", [][]string{frontHistory(f.runs()[0]), frontHistory(f.runs()[1])}, [][]string{nil, {"chatter"}})
}
