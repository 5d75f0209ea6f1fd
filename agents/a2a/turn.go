package a2a

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/agents/endpoint"
	"github.com/chatweir/chatweir/channel/web"
	"github.com/chatweir/chatweir/schemas"
)

const (
	// A task that can't be streamed is asked for again and again, after pauses that grow from the first to the last of these.
	firstPoll, lastPoll = 50 * time.Millisecond, 2 * time.Second
	cancelTimeout       = 5 * time.Second
	// cancelButton is the id of the button that gives up a task which waits for an authorization.
	cancelButton = "a2a:cancel"
)

// checkpoint names the task that works on a message.
type checkpoint struct {
	MessageID string     `json:"message_id"`
	Task      a2a.TaskID `json:"task"`
	// Asking is the task's last question. If that has buttons, the checkpoint passes to the run of the click.
	Asking *waitingTask `json:"asking,omitempty"`
}

// memo is what a session's runs leave for each other.
type memo struct {
	// Context is the id that the agent knows the session by.
	Context string `json:"context,omitempty"`
	// LastMessage is the last message that the agent was given.
	LastMessage string `json:"last_message,omitempty"`
	// Waiting has the last task that asked something of each sender.
	Waiting []waitingTask `json:"waiting,omitempty"`
}

// maxWaiting bounds the waiting tasks of one session. The oldest is forgotten first.
const maxWaiting = 50

// waitingTask is a task that has asked something, and goes on with its sender's next message.
type waitingTask struct {
	ID     a2a.TaskID `json:"id"`
	Sender string     `json:"sender"`
	// Status marks the status that asked, which the task still has until it has read the answer.
	Status string `json:"status"`
	// Delivered is how much of each artifact has gone to the chat.
	Delivered map[a2a.ArtifactID]extent `json:"delivered,omitempty"`
}

// turn is one attempt at one message.
type turn struct {
	endpoint *endpoint.Endpoint
	client   *a2aclient.Client
	attempt  *agents.Attempt
	request  *schemas.Context
	stream   agents.Stream

	memo memo
	// continued is the waiting task that this message answers, or nil.
	continued *waitingTask
	// task is empty until the agent has named one, and stays so if it answers with a bare message.
	task     a2a.TaskID
	progress progress
	streamed string
}

func newTurn(e *endpoint.Endpoint, client *a2aclient.Client, attempt *agents.Attempt, request *schemas.Context, stream agents.Stream) *turn {
	// Either may be absent, or be that of another type of agent which had this name before.
	saved, left := web.Lenient[checkpoint](attempt.Checkpoint), web.Lenient[memo](attempt.Memo)
	t := &turn{endpoint: e, client: client, attempt: attempt, request: request, stream: stream, memo: left}
	if saved.MessageID == request.MessageID {
		t.task = saved.Task
	}
	answered := slices.IndexFunc(t.memo.Waiting, func(waiting waitingTask) bool {
		if request.Interaction == nil {
			return request.Reaction == nil && waiting.Sender == request.Sender.ID
		}
		// A click answers only its own question, and only if the task has not moved on since.
		return saved.Asking != nil && waiting.ID == saved.Asking.ID && waiting.Status == saved.Asking.Status
	})
	if answered >= 0 {
		t.continued = new(t.memo.Waiting[answered])
		t.memo.Waiting = slices.Delete(t.memo.Waiting, answered, answered+1)
		t.progress.continueAfter(t.continued)
	}
	return t
}

// take gives the agent the message, or joins the task that has it already, and returns the answer.
func (t *turn) take(ctx context.Context) ([]schemas.Payload, error) {
	if choice := t.request.Interaction; choice != nil && (choice.Expired || choice.ID == cancelButton) {
		if t.continued != nil {
			t.cancel(ctx, t.continued.ID)
		}
		return nil, t.saveMemo()
	}
	began := time.Now()
	err := t.work(ctx)
	if err != nil && t.task != "" && t.attempt.Interruption() == agents.Unwanted {
		t.cancel(ctx, t.task)
	}
	if err != nil {
		return nil, err
	}
	if t.task != "" {
		t.attempt.AddStep(schemas.RunStep{Kind: "task", Name: string(t.task), Status: t.progress.stateName(), DurationMS: time.Since(began).Milliseconds()})
	}
	return t.answer(ctx)
}

// work returns once the task has ended, or waits for a person.
func (t *turn) work(ctx context.Context) error {
	if t.task != "" {
		err := t.follow(ctx)
		if !errors.Is(err, a2a.ErrTaskNotFound) {
			return err
		}
		t.attempt.Remark("The agent no longer knew the task of this run, so it was given the message again.")
		t.task, t.continued, t.progress = "", nil, progress{}
	}
	err := t.send(ctx)
	if err != nil && t.task == "" && t.continued != nil && strings.HasPrefix(t.continued.Status, string(a2a.TaskStateAuthRequired)) {
		// Such a task may be running still, or have gone on by itself once it was authorized. Then it takes no message.
		t.task = t.continued.ID
		return t.work(ctx)
	}
	taskIsOver := errors.Is(err, a2a.ErrTaskNotFound) || errors.Is(err, a2a.ErrUnsupportedOperation) || errors.Is(err, a2a.ErrInvalidParams)
	if t.continued != nil && t.task == "" && taskIsOver {
		t.continued, t.progress = nil, progress{}
		err = t.send(ctx)
	}
	switch {
	case err != nil || t.progress.settled():
		return err
	case t.task == "":
		return endpoint.ErrBrokeOff
	}
	return t.follow(ctx)
}

func (t *turn) send(ctx context.Context) error {
	said, err := t.endpoint.Message(ctx, t.request)
	if err != nil {
		return err
	}
	message := &a2a.Message{
		ID: t.request.RunID, ContextID: cmp.Or(t.memo.Context, t.request.SessionID), Role: a2a.MessageRoleUser,
		Metadata: map[string]any{"chatweir": endpoint.OriginOf(t.request)},
	}
	if t.continued != nil {
		message.TaskID = t.continued.ID
	}
	if text := t.missed() + said.Text; text != "" {
		message.Parts = append(message.Parts, a2a.NewTextPart(text))
	}
	for _, file := range said.Files {
		part := a2a.NewFileURLPart(a2a.URL(file.URL), file.ContentType)
		if file.Content != nil {
			part.Content = a2a.Raw(file.Content)
		}
		part.Filename = file.Name
		message.Parts = append(message.Parts, part)
	}
	// An agent that can't stream is asked not to wait, so that its task's id is known while it works.
	config := &a2a.SendMessageConfig{ReturnImmediately: !t.client.Card().Capabilities.Streaming}
	return t.read(t.client.SendStreamingMessage(ctx, &a2a.SendMessageRequest{Message: message, Config: config}))
}

// missed returns what was said in the session since the agent's last turn without it: by a
// person who took over, in sends, or during a pause. An A2A agent remembers the rest itself.
func (t *turn) missed() string {
	transcript := t.request.Transcript
	last := slices.IndexFunc(transcript, func(e schemas.TranscriptEntry) bool {
		return e.Role == schemas.RoleUser && e.MessageID != "" && e.MessageID == t.memo.LastMessage
	})
	var lines strings.Builder
	for _, entry := range transcript[last+1:] {
		if last < 0 || entry.Author.Kind != schemas.AuthorAgent {
			fmt.Fprintf(&lines, "%s: %q\n", cmp.Or(string(entry.Author.Kind), string(entry.Role)), entry.Text)
		}
	}
	if lines.Len() == 0 {
		return ""
	}
	return "[Said in this conversation before the message below]\n" + lines.String() + "\n"
}

// follow joins a task that is under way: by its stream if it has one, and else by asking.
func (t *turn) follow(ctx context.Context) error {
	for pauses := web.NewBackoff(firstPoll, lastPoll); ; {
		task, err := t.client.GetTask(ctx, &a2a.GetTaskRequest{ID: t.task})
		if err != nil {
			return err
		}
		if err := t.note(task); err != nil || t.progress.settled() {
			return err
		}
		if t.client.Card().Capabilities.Streaming {
			// It fails if the task has ended meanwhile. The next look at the task shows that, or any other fault.
			if t.read(t.client.SubscribeToTask(ctx, &a2a.SubscribeToTaskRequest{ID: t.task})) == nil && t.progress.settled() {
				return nil
			}
		}
		if err := web.Sleep(ctx, pauses.NextBackOff()); err != nil {
			return err
		}
	}
}

func (t *turn) read(events iter.Seq2[a2a.Event, error]) error {
	for event, err := range events {
		if err != nil {
			return err
		}
		if err := t.note(event); err != nil || t.progress.settled() {
			return err
		}
	}
	return nil
}

// note takes in an event: it stores a new task's id, and streams new text.
func (t *turn) note(event a2a.Event) error {
	info := event.TaskInfo()
	t.memo.Context = cmp.Or(info.ContextID, t.memo.Context)
	if t.task == "" && info.TaskID != "" {
		t.task = info.TaskID
		if err := endpoint.Save(t.attempt.SaveCheckpoint, checkpoint{MessageID: t.request.MessageID, Task: t.task, Asking: t.continued}); err != nil {
			return err
		}
	}
	if !t.progress.apply(event) {
		return nil // no heartbeat, so that a task which hangs meets the time-out
	}
	text := t.progress.undelivered().text
	delta, grew := strings.CutPrefix(text, t.streamed)
	if !grew { // an artifact was rewritten; the closing answer has the whole text
		return t.stream("")
	}
	t.streamed = text
	return t.stream(delta)
}

// cancel tells the agent that a task is no longer wanted. ctx may have ended.
func (t *turn) cancel(ctx context.Context, task a2a.TaskID) {
	ctx, done := context.WithTimeout(context.WithoutCancel(ctx), cancelTimeout)
	defer done()
	if _, err := t.client.CancelTask(ctx, &a2a.CancelTaskRequest{ID: task}); err != nil {
		t.attempt.Remark("The agent did not cancel its task.")
	}
}

// answer makes the reply of a task that has settled.
func (t *turn) answer(ctx context.Context) ([]schemas.Payload, error) {
	status := t.progress.status
	if status.State.Terminal() && status.State != a2a.TaskStateCompleted {
		// With its checkpoint, a retry by an operator would only find the same task again.
		failure := fmt.Errorf("the agent's task ended as %s: %.400q", t.progress.stateName(), contentOf(status.Message).text)
		return nil, errors.Join(failure, t.attempt.SaveCheckpoint(nil))
	}
	payload, err := t.progress.reply().payload(ctx, t.endpoint.Files(t.request))
	if err != nil {
		return nil, err
	}
	if t.progress.asks() {
		if err := t.ask(&payload); err != nil {
			return nil, err
		}
	}
	return []schemas.Payload{payload}, t.saveMemo()
}

// ask makes the reply a question, and notes that the task waits for its answer.
func (t *turn) ask(payload *schemas.Payload) error {
	status := t.progress.status
	payload.Text = cmp.Or(payload.Text, "I need more from you to go on.")
	if status.State == a2a.TaskStateAuthRequired && len(payload.Buttons) == 0 {
		payload.Buttons = []schemas.Button{{ID: "continue", Label: "Continue", Style: schemas.ButtonPrimary}, {ID: cancelButton, Label: "Cancel"}}
	}
	waiting := waitingTask{ID: t.task, Sender: t.request.Sender.ID, Status: markOf(status), Delivered: t.progress.extents()}
	others := slices.DeleteFunc(t.memo.Waiting, func(other waitingTask) bool { return other.Sender == waiting.Sender || other.ID == waiting.ID })
	t.memo.Waiting = append(others[max(0, len(others)-maxWaiting+1):], waiting)
	return endpoint.Save(t.attempt.SaveCheckpoint, checkpoint{MessageID: t.request.MessageID, Task: t.task, Asking: &waiting})
}

func (t *turn) saveMemo() error {
	t.memo.LastMessage = t.request.MessageID
	return endpoint.Save(t.attempt.SetMemo, t.memo)
}
