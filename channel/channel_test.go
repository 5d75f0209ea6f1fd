package channel_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/schemas"
)

func ids(ids ...string) channel.Result { return channel.Result{MessageIDs: ids} }

func TestAnswer(t *testing.T) {
	type answer = schemas.ConnectorAnswer
	why := errors.New("why")
	for _, tc := range []struct {
		name   string
		result channel.Result
		err    error
		want   answer
	}{
		{"sent", channel.Result{MessageIDs: []string{"m1"}, ThreadID: "t", Text: "hi"}, nil, answer{Status: "sent", MessageIDs: []string{"m1"}, ThreadID: "t", Text: "hi"}},
		{"suppressed", channel.Result{Suppressed: true, Code: "muted"}, nil, answer{Status: "suppressed", Code: "muted"}},
		{"not dispatched", ids("ignored"), channel.NotDispatched("down", why), answer{Status: "not_dispatched", Code: "down", Error: "why"}},
		{"rate limited", ids(), channel.RateLimited(5*time.Second, why), answer{Status: "not_dispatched", Code: "rate_limited", Error: "why", RetryAfterMS: 5000}},
		{"account down", ids(), channel.AccountDown("revoked", why), answer{Status: "not_dispatched", Code: "revoked", Error: "why", Scope: "account"}},
		{"wrapped", ids(), fmt.Errorf("post: %w", channel.Rejected("gone", why)), answer{Status: "rejected", Code: "gone", Error: "post: why"}},
		{"partial", ids(), channel.Partial(ids("m1"), "upload", why), answer{Status: "partial", Code: "upload", Error: "why", MessageIDs: []string{"m1"}}},
		{"unknown", ids(), channel.Unknown("timeout", why), answer{Status: "unknown", Code: "timeout", Error: "why"}},
		{"an error can't claim sent", ids(), &channel.SendError{Status: schemas.AttemptSent, Err: why}, answer{Status: "unknown", Error: "why"}},
		{"absent", ids(), channel.ErrAbsent, answer{Status: "not_dispatched", Code: "absent", Error: "nobody is there"}},
		{"unclassified", ids("m1"), why, answer{Status: "unknown", Code: "unclassified", Error: "why"}},
	} {
		if diff := cmp.Diff(tc.want, channel.Answer(tc.result, tc.err)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", tc.name, diff)
		}
	}
}

type editor struct{ channel.SendFunc }

func (editor) Edit(context.Context, schemas.Part) (channel.Result, error) { return ids(), nil }

func TestLacks(t *testing.T) {
	all := []schemas.Capability{"reply_to", "thread", "media", "silent", "typing", "edit", "delete", "reconcile"}
	if diff := cmp.Diff(all[4:], channel.Lacks(channel.SendFunc(nil), all)); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff([]schemas.Capability{"typing", "delete", "reconcile"}, channel.Lacks(editor{}, all)); diff != "" {
		t.Error(diff)
	}
}

func TestNewReceipt(t *testing.T) {
	at := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	got := channel.NewReceipt([]channel.Result{
		{Suppressed: true, MessageIDs: []string{"never"}},
		{MessageIDs: []string{" m1 ", "", "m2"}, Kind: "media"},
		ids(" "),
		ids("m1"),
	}, "t", "q", at)
	want := schemas.Receipt{
		PlatformMessageIDs: []string{"m1", "m2"}, PrimaryPlatformMessageID: "m1", ThreadID: "t", ReplyToID: "q", SentAt: at,
		Parts: []schemas.ReceiptPart{
			{PlatformMessageID: "m1", Index: 1, Kind: "media", ThreadID: "t", ReplyToID: "q"},
			{PlatformMessageID: "m2", Index: 1, Kind: "media", ThreadID: "t", ReplyToID: "q"},
			{Index: 2, Kind: "unknown", ThreadID: "t", ReplyToID: "q"},
			{PlatformMessageID: "m1", Index: 3, Kind: "unknown", ThreadID: "t", ReplyToID: "q"},
		},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestReceiptThread(t *testing.T) {
	for _, tc := range []struct {
		requested string
		reported  []string
		want      string
	}{
		{"t1", nil, "t1"},
		{"t1", []string{"", ""}, "t1"},
		{"t1", []string{"t2", "t2"}, "t2"},
		{"", []string{"", "t2"}, "t2"},
		{"t1", []string{"t2", "t3", "t2"}, ""},
	} {
		var results []channel.Result
		for _, thread := range tc.reported {
			results = append(results, channel.Result{ThreadID: thread})
		}
		if got := channel.NewReceipt(results, tc.requested, "", time.Time{}).ThreadID; got != tc.want {
			t.Errorf("requested %q, reported %q: thread %q, want %q", tc.requested, tc.reported, got, tc.want)
		}
	}
}

func TestLongReceiptHasUniqueIDs(t *testing.T) {
	var results []channel.Result
	for i := range 100 {
		results = append(results, ids(strconv.Itoa(i%40)))
	}
	if got := channel.NewReceipt(results, "", "", time.Time{}); len(got.PlatformMessageIDs) != 40 || len(got.Parts) != 100 {
		t.Errorf("%d ids and %d parts, want 40 and 100", len(got.PlatformMessageIDs), len(got.Parts))
	}
}

func TestMergeReceipts(t *testing.T) {
	early, late := time.Unix(1, 0).UTC(), time.Unix(2, 0).UTC()
	got := channel.MergeReceipts(
		channel.NewReceipt([]channel.Result{ids("m1")}, "t1", "q", late),
		schemas.Receipt{},
		schemas.Receipt{PlatformMessageIDs: []string{"m2", "m1"}, ThreadID: "t2", SentAt: early},
	)
	want := schemas.Receipt{
		PlatformMessageIDs: []string{"m1", "m2"}, PrimaryPlatformMessageID: "m1", ReplyToID: "q", SentAt: late,
		Parts: []schemas.ReceiptPart{
			{PlatformMessageID: "m1", Kind: "unknown", ThreadID: "t1", ReplyToID: "q"},
			{PlatformMessageID: "m2", Index: 2, Kind: "unknown", ThreadID: "t2"},
			{PlatformMessageID: "m1", Index: 2, Kind: "unknown", ThreadID: "t2"},
		},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func BenchmarkNewReceipt(b *testing.B) {
	results, now := []channel.Result{ids("m1")}, time.Now()
	b.ReportAllocs()
	for b.Loop() {
		channel.NewReceipt(results, "", "", now)
	}
}
