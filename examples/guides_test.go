package examples_test

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chatweir/chatweir/internal/testkit/faketelegram"
	"github.com/chatweir/chatweir/internal/testkit/program"
	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

// onTelegram returns the replacement that leads a page's account to the fake.
func onTelegram(far *faketelegram.Server) []string {
	return []string{"${TELEGRAM_TOKEN}", faketelegram.Token + "\n      base_url: " + far.URL}
}

func awaitReply(t *testing.T, far *faketelegram.Server, chat, text string) (id string) {
	t.Helper()
	wait.Until(t, "the reply "+text, func() bool {
		for _, m := range far.Shown(chat) {
			if strings.HasSuffix(m.Text, text) {
				id = m.ID
			}
		}
		return id != ""
	})
	return id
}

func TestThePageOfOneMessageAndOneCrash(t *testing.T) {
	t.Parallel()
	g, far, ada := openGuide(t, "life-of-a-message.md"), faketelegram.Start(t), faketelegram.Ada
	g.configure(onTelegram(far)...)
	g.run(1)
	far.Write(ada, "hello")
	g.run(1)

	visible := far.HoldNextAnswer()
	far.Write(ada, "again")
	wait.Until(t, "the second reply", visible)
	g.node.Kill()
	far.Write(ada, "anyone?")
	g.run(2)
	awaitReply(t, far, ada.Chat(), "anyone?")
	g.run(1, "ID", rig.Rows[schemas.Delivery](g.node, "outbox", "list", "--status", "unknown")[0].ID)
	if shown := far.Shown(ada.Chat()); len(shown) != 3 {
		t.Errorf("the chat shows %+v, want three replies", shown)
	}
}

func TestTheGuideToATeamAgent(t *testing.T) {
	t.Parallel()
	program.Need(t, "agent.py")
	const group = "-100"
	g, far := openGuide(t, "guides/team-agent.md"), faketelegram.Start(t)
	ada, lead := faketelegram.Ada, faketelegram.Person{ID: 8, Name: "Lee"}
	g.configure(onTelegram(far)...)
	g.run(1)
	program.Start(t, g.node.URL, g.write("agent.py", g.blocks("python")))

	far.Post(ada, group, map[string]any{"text": "@weir_bot deploy v42", "entities": []map[string]any{{"type": "mention", "offset": 0, "length": 9}}})
	question := awaitReply(t, far, group, "Deploy v42?")
	if notified := far.Shown(group)[0].Mentions; !slices.Equal(notified, []string{lead.Chat()}) {
		t.Errorf("the question notified %q", notified)
	}
	deploy := far.Buttons(question)[0]
	if outcome := g.node.Outcome(far.Click(ada, group, question, deploy)); outcome.Reason != schemas.ReasonNotAsked {
		t.Errorf("another's click ended as %+v", outcome)
	}

	g.node.Stop()
	g.node.Start()
	far.Click(lead, group, question, deploy)
	awaitReply(t, far, group, "Deploying v42.")
	wait.Until(t, "the buttons give way", func() bool { return len(far.Buttons(question)) == 0 })
	if outcome := g.node.Outcome(far.Click(lead, group, question, deploy)); outcome.Reason != schemas.ReasonQuestionClosed {
		t.Errorf("a second click ended as %+v", outcome)
	}
	g.run(1)
}

// shop is what the guides' web chat needs around it: a model, and a visitor.
type shop struct {
	t *testing.T
	// publicPort is the address of ingress.listen.
	publicPort string
	modelURL   string
	lastPrompt atomic.Pointer[string]
}

// newShop starts a model that asks for a person when the last message wants a refund.
func newShop(t *testing.T) *shop {
	s := &shop{t: t, publicPort: rig.FreeAddr()}
	model := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.Method == http.MethodGet {
			fmt.Fprint(w, `{"data":[{"id":"gpt-4o-mini"}]}`)
			return
		}
		body, _ := io.ReadAll(r.Body)
		s.lastPrompt.Store(new(string(body)))
		answer := `"message":{"content":"Within two days."},"finish_reason":"stop"`
		if strings.Contains(string(body), `I want a refund"}]`) {
			answer = `"message":{"tool_calls":[{"id":"1","function":{"name":"ask_for_person","arguments":"{\"reason\":\"a refund\"}"}}]},"finish_reason":"tool_calls"`
		}
		fmt.Fprintf(w, `{"choices":[{%s}]}`, answer)
	}))
	t.Cleanup(model.Close)
	s.modelURL = model.URL
	return s
}

// call makes a request of the public port as the visitor.
func (s *shop) call(method, path, body string) string {
	s.t.Helper()
	req, err := http.NewRequestWithContext(s.t.Context(), method, "http://"+s.publicPort+path, strings.NewReader(body))
	rig.Must(s.t, err)
	req.Header.Set("Authorization", "Bearer "+strings.Repeat("a", 32))
	answer, err := http.DefaultClient.Do(req)
	rig.Must(s.t, err)
	defer answer.Body.Close()
	data, err := io.ReadAll(answer.Body)
	if err != nil || answer.StatusCode/100 != 2 {
		s.t.Fatalf("%s %s = %d %s, %v", method, path, answer.StatusCode, data, err)
	}
	return string(data)
}

func (s *shop) write(text string) {
	s.t.Helper()
	s.call(http.MethodPost, "/chat/site/main/messages", fmt.Sprintf(`{"nonce":%q,"text":%q}`, rand.Text(), text))
}

// await waits until the visitor's history has a text.
func (s *shop) await(text string) {
	s.t.Helper()
	wait.Until(s.t, "the visitor sees "+text, func() bool {
		return strings.Contains(s.call(http.MethodPost, "/chat/site/main/history", "{}"), text)
	})
}

func TestTheGuideToASupportBot(t *testing.T) {
	t.Parallel()
	g, s := openGuide(t, "guides/support-bot.md"), newShop(t)
	g.configure("${OPENAI_API_KEY}", "a-key\n    base_url: "+s.modelURL, "${ADA_TOKEN}", rand.Text(),
		"\nchannels:\n", "\ningress: {listen: "+s.publicPort+"}\nchannels:\n")
	g.run(2)
	for _, address := range regexp.MustCompile(`/chat/site/main/[\w.]*`).FindAllString(g.text, -1) {
		s.call(http.MethodGet, address, "")
	}

	s.write("When do orders ship?")
	s.await("Within two days.")
	s.write("I want a refund")
	s.await("A colleague will answer you here.")
	g.run(1)
	g.run(3, "KEY", rig.Rows[schemas.Session](g.node, "sessions", "list")[0].SessionKey)
	s.await("I have refunded you.")
	s.await(`"Ada"`)

	s.write("Thanks. And my next order?")
	wait.Until(t, "the model is asked again", func() bool { return strings.Contains(*s.lastPrompt.Load(), "my next order") })
	if prompt := *s.lastPrompt.Load(); !strings.Contains(prompt, "I have refunded you.") {
		t.Errorf("the model was not told of Ada's reply: %s", prompt)
	}
}

func TestTheGuideToProduction(t *testing.T) {
	t.Parallel()
	g, s := openGuide(t, "guides/production.md"), newShop(t)
	prepareMachine := func() {
		g.configure("type: openai,", "type: openai, base_url: '"+s.modelURL+"',", "\ningress:\n", "\ningress:\n  listen: "+s.publicPort+"\n")
		password := rand.Text()
		g.write("ops-password", password+"\n")
		g.node.URL = strings.Replace(g.node.URL, "://", "://ops:"+password+"@", 1)
		for _, secret := range []string{"operator-token", "metrics-token", "openai-key"} {
			g.write(secret, rand.Text()+"\n")
		}
	}
	prepareMachine()
	g.run(4)
	s.write("When do orders ship?")
	s.await("Within two days.")
	g.run(2)
	backup, err := os.ReadFile(filepath.Join(g.node.Dir, "today.backup"))
	rig.Must(t, err)
	g.node.Stop()

	prepareMachine()
	g.write("today.backup", string(backup))
	g.run(3)
}
