package a2a_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"
	"github.com/a2aproject/a2a-go/v2/a2asrv"

	"github.com/chatweir/chatweir/agents"
	a2aagent "github.com/chatweir/chatweir/agents/a2a"
	"github.com/chatweir/chatweir/channel"
	"github.com/chatweir/chatweir/internal/testkit/agenttest"
	"github.com/chatweir/chatweir/schemas"
)

// shop is an agent on the official SDK's server. What it does depends on the end of the message's text.
type shop struct {
	executions atomic.Int32
	// working gets a signal when a slow task has begun, which goes on once release is closed.
	working, cancelled chan struct{}
	release            chan struct{}
}

func (s *shop) Execute(ctx context.Context, request *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
	return func(yield func(a2a.Event, error) bool) {
		s.executions.Add(1)
		text := request.Message.Parts[0].Text()
		status := func(state a2a.TaskState, parts ...*a2a.Part) {
			var message *a2a.Message
			if len(parts) > 0 {
				message = a2a.NewMessageForTask(a2a.MessageRoleAgent, request, parts...)
			}
			yield(a2a.NewStatusUpdateEvent(request, state, message), nil)
		}
		if strings.HasSuffix(text, "echo") {
			yield(a2a.NewMessage(a2a.MessageRoleAgent, a2a.NewTextPart(request.ContextID+": "+text)), nil)
			return
		}
		if request.StoredTask != nil {
			yield(a2a.NewArtifactEvent(request, a2a.NewTextPart("Went on with "+text)), nil)
			status(a2a.TaskStateCompleted)
			return
		}
		yield(a2a.NewSubmittedTask(request, request.Message), nil)
		status(a2a.TaskStateWorking, a2a.NewTextPart("thinking"))
		switch text {
		case "slow":
			first := a2a.NewArtifactEvent(request, a2a.NewTextPart("one "))
			yield(first, nil)
			s.working <- struct{}{}
			select {
			case <-s.release:
			case <-ctx.Done():
				return
			}
			yield(a2a.NewArtifactUpdateEvent(request, first.Artifact.ID, a2a.NewTextPart("two")), nil)
			status(a2a.TaskStateCompleted)
		case "ask":
			yield(a2a.NewArtifactEvent(request, a2a.NewTextPart("I found two.")), nil)
			status(a2a.TaskStateInputRequired, a2a.NewTextPart("Which?"), a2a.NewDataPart(map[string]any{"buttons": []any{"Red", "Blue"}}))
		case "login":
			status(a2a.TaskStateAuthRequired, a2a.NewTextPart("Sign in first."))
			select {
			case <-s.release:
				status(a2a.TaskStateCompleted, a2a.NewTextPart("Signed in."))
			case <-ctx.Done():
			}
		case "file":
			received := request.Message.Parts[1]
			made := a2a.NewRawPart([]byte(strings.ToUpper(string(received.Raw()))))
			made.Filename = "loud-" + received.Filename
			yield(a2a.NewArtifactEvent(request, made), nil)
			status(a2a.TaskStateCompleted, a2a.NewTextPart("Here."))
		default:
			status(a2a.TaskStateFailed, a2a.NewTextPart("no such order"))
		}
	}
}

func (s *shop) Cancel(_ context.Context, request *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
	return func(yield func(a2a.Event, error) bool) {
		s.cancelled <- struct{}{}
		yield(a2a.NewStatusUpdateEvent(request, a2a.TaskStateCanceled, nil), nil)
	}
}

// eachBinding runs a test against each way to serve the protocol.
func eachBinding(t *testing.T, test func(*testing.T, *shop, *agenttest.Session)) {
	for _, binding := range []string{"JSON-RPC", "REST", "no streaming", "version 0.3"} {
		t.Run(binding, func(t *testing.T) {
			t.Parallel()
			s := &shop{working: make(chan struct{}, 4), cancelled: make(chan struct{}, 4), release: make(chan struct{})}
			handler, mux := a2asrv.NewHandler(s), http.NewServeMux()
			// As in a container, the card names a host that means nothing to chatweir. It must not be called.
			offered := a2a.NewAgentInterface("http://inside.invalid/rpc", a2a.TransportProtocolJSONRPC)
			card := &a2a.AgentCard{Name: "shop", SupportedInterfaces: []*a2a.AgentInterface{offered}, Capabilities: a2a.AgentCapabilities{Streaming: binding != "no streaming"}}
			switch binding {
			case "REST":
				offered.ProtocolBinding = a2a.TransportProtocolHTTPJSON
				mux.Handle("/rpc/", http.StripPrefix("/rpc", a2asrv.NewRESTHandler(handler)))
			case "version 0.3":
				offered.ProtocolVersion = a2av0.Version
				mux.Handle("/rpc", a2av0.NewJSONRPCHandler(handler))
			default:
				mux.Handle("/rpc", a2asrv.NewJSONRPCHandler(handler))
			}
			mux.Handle(a2asrv.WellKnownAgentCardPath, a2asrv.NewStaticAgentCardHandler(card))
			server := httptest.NewServer(mux)
			t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
			test(t, s, agenttest.Open(t, a2aagent.Type(), "url: "+server.URL))
		})
	}
}

func TestTheAgentLearnsWhatWasSaidWithoutIt(t *testing.T) {
	eachBinding(t, func(t *testing.T, _ *shop, chat *agenttest.Session) {
		chat.Want(chat.Message("first echo"), "session1: first echo")
		chat.Record(schemas.AuthorHuman, "", "I refunded you")
		chat.Want(chat.Message("second echo"), "session1: [Said in this conversation before the message below]\nhuman: \"I refunded you\"\n\nsecond echo")
		chat.Want(chat.Message("third echo"), "session1: third echo")
	})
}

// interrupt makes an attempt at a slow task, and ends it at the first text. before is called just before that.
func interrupt(t *testing.T, chat *agenttest.Session, request *schemas.Context, before func()) {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	chat.OnDelta = func(string) { before(); stop() }
	if _, err := chat.Try(ctx, request); err == nil {
		t.Fatal("the interrupted attempt succeeded")
	}
	chat.OnDelta = nil
}

func TestARepeatedRunJoinsItsTask(t *testing.T) {
	eachBinding(t, func(t *testing.T, s *shop, chat *agenttest.Session) {
		request := chat.Message("slow")
		interrupt(t, chat, request, func() {})
		var streamed string
		chat.OnDelta = func(delta string) {
			if streamed == "" {
				close(s.release)
			}
			streamed += delta
		}
		chat.Want(request, "one two")
		if streamed != "one two" || s.executions.Load() != 1 || len(s.cancelled) != 0 {
			t.Errorf("streamed %q, with %d executions and %d cancels", streamed, s.executions.Load(), len(s.cancelled))
		}
	})
}

func TestARunThatIsOverCancelsItsTask(t *testing.T) {
	eachBinding(t, func(t *testing.T, s *shop, chat *agenttest.Session) {
		interrupt(t, chat, chat.Message("slow"), func() { chat.Attempt.Interrupt(agents.Unwanted) })
		if len(s.cancelled) != 1 {
			t.Errorf("%d cancels, want 1", len(s.cancelled))
		}
	})
}

func TestARequestForInputIsAQuestion(t *testing.T) {
	eachBinding(t, func(t *testing.T, _ *shop, chat *agenttest.Session) {
		question := chat.Want(chat.Message("ask"), "I found two.\n\nWhich?")
		if len(question.Buttons) != 2 || question.Buttons[1].Label != "Blue" {
			t.Fatalf("buttons = %+v", question.Buttons)
		}
		chat.Want(chat.Choice(schemas.Button{ID: "Blue", Label: "Blue"}), "Went on with Blue")

		chat.Answer(chat.Message("ask"))
		stranger := chat.Message("an echo")
		stranger.Sender.ID = "bob"
		chat.Want(stranger, "session1: an echo")
		chat.Want(chat.Message("green, please"), "Went on with green, please")
	})
}

func TestAClickGoesOnlyToTheTaskThatAsked(t *testing.T) {
	eachBinding(t, func(t *testing.T, s *shop, chat *agenttest.Session) {
		chat.Answer(chat.Message("ask"))
		chat.Want(chat.Message("green"), "Went on with green")
		stale := chat.Asked
		chat.Answer(chat.Message("ask"))
		adas := chat.Asked
		bobs := chat.Message("login")
		bobs.Sender.ID = "bob"
		chat.Answer(bobs)

		chat.Asked = stale
		chat.Want(chat.Choice(schemas.Button{}), "")
		chat.Asked = adas
		chat.Want(chat.Choice(schemas.Button{ID: "Red", Label: "Red"}), "Went on with Red")
		bobs = chat.Message("done")
		bobs.Sender.ID = "bob"
		close(s.release)
		chat.Want(bobs, "Signed in.")
		if len(s.cancelled) != 0 {
			t.Error("the expiry of an answered question cancelled a task")
		}
	})
}

func TestAQuestionThatIsGivenUpCancelsItsTask(t *testing.T) {
	eachBinding(t, func(t *testing.T, s *shop, chat *agenttest.Session) {
		question := chat.Want(chat.Message("login"), "Sign in first.")
		chat.Want(chat.Choice(question.Buttons[1]), "")
		chat.Answer(chat.Message("ask"))
		chat.Want(chat.Choice(schemas.Button{}), "")
		if len(s.cancelled) != 2 {
			t.Errorf("%d cancels, want 2", len(s.cancelled))
		}
	})
}

func TestFilesGoBothWays(t *testing.T) {
	eachBinding(t, func(t *testing.T, _ *shop, chat *agenttest.Session) {
		files := chat.Files.For("chat", "main")
		note, err := files.Put(t.Context(), schemas.Media{Name: "note.txt"}, strings.NewReader("hello"))
		if err != nil {
			t.Fatal(err)
		}
		request := chat.Message("file")
		request.Media = []schemas.Media{note}
		made := chat.Want(request, "Here.").Media[0]
		content, err := files.Open(t.Context(), made.ID)
		if err != nil {
			t.Fatal(err)
		}
		if bytes, _ := io.ReadAll(content); string(bytes) != "HELLO" || made.Name != "loud-note.txt" {
			t.Errorf("got %q in %+v", bytes, made)
		}
	})
}

func TestAFailedTaskFailsTheRunAndCanBeRetriedByHand(t *testing.T) {
	eachBinding(t, func(t *testing.T, s *shop, chat *agenttest.Session) {
		request := chat.Message("nonsense")
		for range 2 {
			if _, err := chat.Try(t.Context(), request); err == nil || agents.IsRetry(err) || !strings.Contains(err.Error(), "no such order") {
				t.Fatalf("error = %v", err)
			}
		}
		if s.executions.Load() != 2 {
			t.Errorf("%d executions, want 2", s.executions.Load())
		}
	})
}

func TestWhichErrorsPass(t *testing.T) {
	for status, passes := range map[int]bool{503: true, 429: true, 500: true, 401: false, 403: false, 404: false, 307: false} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") != "Bearer sesame-open" {
				t.Error("the headers were not sent")
			}
			w.Header().Set("Retry-After", "7")
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(status)
		}))
		chat := agenttest.Open(t, a2aagent.Type(), fmt.Sprintf("url: '%s/?key=in-the-address', headers: {Authorization: Bearer sesame-open}", server.URL))
		_, err := chat.Try(t.Context(), chat.Message("hi"))
		if err == nil || agents.IsRetry(err) != passes || !strings.Contains(err.Error(), fmt.Sprint(status)) || strings.Contains(err.Error(), "in-the-address") {
			t.Errorf("%d: %v, passing %t", status, err, agents.IsRetry(err))
		}
		if retry, ok := errors.AsType[*agents.RetryError](err); status == 429 && (!ok || retry.After != 7*time.Second) {
			t.Errorf("Retry-After was lost: %#v", err)
		}
		if chat.Agent.(channel.Checker).Check(t.Context()) == nil {
			t.Errorf("%d: the check passed", status)
		}
		server.Close()
		if _, err := chat.Try(t.Context(), chat.Message("hi")); !agents.IsRetry(err) {
			t.Errorf("with the server gone: %v", err)
		}
	}
}
