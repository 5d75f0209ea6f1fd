package whatsapp_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

func TestMain(m *testing.M) { rig.Main(m) }

// service is the real binary with one WhatsApp account, and the fake of Meta.
type service struct {
	*rig.Node
	*graph
	t        *testing.T
	callback string
}

func startService(t *testing.T) *service {
	g, address := startGraph(t), rig.FreeAddr()
	node := rig.Start(t, `
ingress: {listen: "`+address+`"}
agents: {helper: {type: echo}}
channels:
  whatsapp:
    main: {connector: whatsapp, dm: {policy: open}, delivery: {lane_rate: 0}, `+g.options()+"}")
	return &service{node, g, t, "http://" + address + "/in/whatsapp/main"}
}

func (s *service) call(body []byte) {
	s.t.Helper()
	request := signedPost(s.t.Context(), s.callback, appSecret, body)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	rig.Must(s.t, err)
	defer response.Body.Close()
	want(s.t, "status", response.StatusCode, http.StatusOK)
}

// nth waits for the nth message to Ada, from 0.
func (s *service) nth(n int) sent {
	s.t.Helper()
	wait.Until(s.t, "Ada has another message", func() bool { return len(s.shown(ada)) > n })
	return s.shown(ada)[n]
}

// row waits until the delivery of a message is as cond wants it.
func (s *service) row(m sent, what string, cond func(schemas.Delivery) bool) (row schemas.Delivery) {
	s.t.Helper()
	id, _, _ := strings.Cut(m.key, ":")
	wait.Until(s.t, what, func() bool {
		row = rig.Rows[schemas.Delivery](s.Node, "outbox", "show", id)[0]
		return cond(row)
	})
	return row
}

func TestServiceSettlesALostAnswerAndReplaysALateFailure(t *testing.T) {
	s := startService(t)
	s.locked(func() { s.loseNext = true })
	hello := fromAda("wamid.1", says("**hello**"))
	s.call(hello)
	s.call(hello)
	first := s.nth(0)
	want(t, "reply", first.Text, "*hello*")
	s.row(first, "the send is unknown", func(d schemas.Delivery) bool { return d.Status == schemas.Unknown })
	s.Kill()
	s.Start()
	s.call(statusOf(first, "read", 0))
	s.call(statusOf(first, "delivered", 0))
	row := s.row(first, "a status settles it", func(d schemas.Delivery) bool { return d.Status == schemas.Sent })
	want(t, "receipt and reach", row.Receipt.PrimaryPlatformMessageID+" "+string(row.Reach.State), first.ID+" read")

	s.call(fromAda("wamid.2", says("again")))
	second := s.nth(1)
	s.call(statusOf(second, "failed", 131047))
	row = s.row(second, "the failure is listed", func(d schemas.Delivery) bool { return d.Reason == schemas.ReasonUndelivered })
	want(t, "its cause names the window", strings.Contains(row.Error, "24-hour window"), true)
	rig.Rows[schemas.Change](s.Node, "outbox", "replay", row.ID)
	want(t, "replay", s.nth(2).Text, "again")
	if log := s.Log(); strings.Contains(log, token) || strings.Contains(log, appSecret) {
		t.Errorf("the log holds a secret:\n%s", log)
	}
}

func TestServiceAsksAQuestionThatSurvivesAKill(t *testing.T) {
	s := startService(t)
	long := strings.Repeat("Please read this. ", 70)
	_, err := s.Conn.Request("chatweir.send.whatsapp.main", []byte(`{"to":"`+ada+`","text":"`+long+`","buttons":["Refund","Keep"],"wait":true}`), time.Minute)
	rig.Must(t, err)
	question := s.nth(1)
	s.Kill()
	s.Start()
	s.call(fromAda("wamid.1", clicks(question.ID, question.Buttons[0])))
	want(t, "the agent's answer", s.nth(2).Text, "Refund")
	s.call(fromAda("wamid.2", clicks(question.ID, question.Buttons[1])))
	want(t, "a second click is refused in a reply to it", s.nth(3).ReplyToID, "wamid.2")
	s.row(question, "the question is answered", func(d schemas.Delivery) bool { return d.Question.ID == "Refund" })
}
