package matrix_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/connectors/matrix"
	"github.com/chatweir/chatweir/internal/testkit/farside"
	"github.com/chatweir/chatweir/internal/testkit/servertest"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

// These tests need answers that a real homeserver can't easily be made to give.

func botOf(t *testing.T, handler http.HandlerFunc) *servertest.Bot {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return servertest.NewBot(t, matrix.Connector(), "token: s3cret-token\nbase_url: "+server.URL)
}

// TestEachError has the specification's errors that a send can meet.
func TestEachError(t *testing.T) {
	type answer struct {
		status           int
		retryAfter, body string
	}
	errcode := func(status int, code string) answer {
		return answer{status, "", `{"errcode":"M_` + code + `","error":"s3cret-token"}`}
	}
	for given, want := range map[answer]string{
		{429, "7", `{"errcode":"M_LIMIT_EXCEEDED"}`}: "not_dispatched rate_limited 7s",
		{429, "", `{"retry_after_ms":250}`}:          "not_dispatched rate_limited 250ms",
		{503, "7", `<html>`}:                         "not_dispatched unavailable 7s account",
		errcode(401, "UNKNOWN_TOKEN"):                "not_dispatched unauthorized account",
		errcode(401, "MISSING_TOKEN"):                "not_dispatched unauthorized account",
		errcode(401, "UNAUTHORIZED"):                 "not_dispatched unauthorized account",
		errcode(401, "USER_LOCKED"):                  "not_dispatched user_locked account",
		errcode(403, "USER_SUSPENDED"):               "not_dispatched user_suspended account",
		errcode(403, "USER_DEACTIVATED"):             "not_dispatched user_deactivated account",
		errcode(403, "CONSENT_NOT_GIVEN"):            "not_dispatched consent_not_given account",
		errcode(403, "RESOURCE_LIMIT_EXCEEDED"):      "not_dispatched resource_limit_exceeded account",
		errcode(403, "GUEST_ACCESS_FORBIDDEN"):       "not_dispatched guest_access_forbidden account",
		errcode(403, "FORBIDDEN"):                    "rejected forbidden",
		errcode(404, "NOT_FOUND"):                    "rejected not_found",
		errcode(404, "UNRECOGNIZED"):                 "rejected unrecognized",
		errcode(400, "BAD_JSON"):                     "rejected bad_json",
		errcode(400, "NOT_JSON"):                     "rejected not_json",
		errcode(400, "BAD_STATE"):                    "rejected bad_state",
		errcode(400, "INVALID_PARAM"):                "rejected invalid_param",
		errcode(400, "MISSING_PARAM"):                "rejected missing_param",
		errcode(400, "UNSUPPORTED_ROOM_VERSION"):     "rejected unsupported_room_version",
		errcode(400, "UNKNOWN"):                      "rejected unknown",
		errcode(413, "TOO_LARGE"):                    "rejected too_large",
		errcode(400, "free text"):                    "rejected http_400",
		errcode(500, "UNKNOWN"):                      "unknown unknown",
		{404, "", `404 page not found`}:              "not_dispatched http_404",
		{502, "", `<html>`}:                          "unknown http_502",
		{200, "", `<html>`}:                          "unknown unreadable_answer",
		{200, "", `{}`}:                              "unknown unreadable_answer",
	} {
		result, err := botOf(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", given.retryAfter)
			w.WriteHeader(given.status)
			fmt.Fprint(w, given.body)
		}).Send(t.Context(), schemas.Part{To: "!r:hs.test", Text: "x"})
		if got := farside.Outcome(result, err); got != want || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%v gave %s (%v), want %s", given, got, err, want)
		}
	}
}

func TestReconcileDoesNotStopAtOthersTimes(t *testing.T) {
	s := newScene(t, startFake(t))
	part := schemas.Part{Key: "k", To: s.room, Text: "x", FirstAttemptAt: time.Now()}
	sent := s.send(t, part, "sent")
	s.ada.call("PUT", fmt.Sprintf("/rooms/%s/send/m.room.message/t?ts=%d", s.room, time.Now().Add(-2*time.Hour).UnixMilli()), `{"body":"bridged"}`, nil)
	if found, err := s.bot.Adapter.(channel.Reconciler).Reconcile(t.Context(), part); err != nil || found.MessageIDs[0] != sent.MessageIDs[0] {
		t.Errorf("Reconcile = %+v, %v", found, err)
	}
}

func TestTheRoomOfServerNoticesStartsNoRun(t *testing.T) {
	s := newScene(t, startFake(t))
	s.weir.call("PUT", "/user/"+s.weir.ID+"/rooms/"+s.room+"/tags/m.server_notice", "{}", nil)
	s.start()
	id := s.ada.say(s.room, "Maintenance tonight")
	if e := s.bot.Next(); e.ID != id || e.Admission == nil || e.Admission.Reason != "server_notice" {
		t.Errorf("the notice is %+v", e)
	}
}

func TestFetchFromAnOlderServerThatRedirects(t *testing.T) {
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "pixels", r.Header.Get("Authorization"))
	}))
	defer storage.Close()
	fetcher := botOf(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/_matrix/media/v3/download/hs.test/a" {
			http.Error(w, `{"errcode":"M_UNRECOGNIZED"}`, http.StatusNotFound)
			return
		}
		http.Redirect(w, r, storage.URL, http.StatusTemporaryRedirect)
	}).Adapter.(channel.Fetcher)
	content, err := fetcher.Fetch(t.Context(), schemas.Media{Handle: "mxc://hs.test/a"})
	if err != nil {
		t.Fatal(err)
	}
	defer content.Close()
	if data, _ := io.ReadAll(content); string(data) != "pixels" {
		t.Errorf("got %q, want the file and no token", data)
	}
}

func TestAFloodOfInvitesIsTakenUp(t *testing.T) {
	const invites = 300
	var joins atomic.Int32
	bot := botOf(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasSuffix(r.URL.Path, "/whoami"):
			fmt.Fprint(w, `{"user_id":"@weir:hs.test"}`)
		case strings.HasSuffix(r.URL.Path, "/join"):
			joins.Add(1)
		case r.FormValue("since") != "":
			<-r.Context().Done()
		default:
			rooms := map[string]struct{}{}
			for i := range invites {
				rooms[fmt.Sprintf("!%0240d:hs.test", i)] = struct{}{}
			}
			list, _ := web.Marshal(rooms)
			fmt.Fprintf(w, `{"next_batch":"1","rooms":{"invite":%s}}`, list)
		}
	})
	bot.Start()
	wait.Until(t, "every join", func() bool { return joins.Load() == invites })
}
