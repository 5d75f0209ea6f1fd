package console_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/channel/channeltest"
	"github.com/chatweir/chatweir/internal/testkit/browsertest"
	"github.com/chatweir/chatweir/internal/testkit/faketelegram"
	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

const (
	deskOperator = "operator-0123456789"
	mayasToken   = "maya-0123456789-0123"
	tomsToken    = "tom-0123456789-01234"
)

// desk is a support desk: the Telegram connector on its fake platform, an agent, and two people with tokens.
type desk struct {
	t        *testing.T
	node     *rig.Node
	telegram *faketelegram.Server
	// lastRun is the agent's latest request.
	lastRun atomic.Pointer[schemas.Context]
}

// deskAnswers holds the agent's answer by a word in the message.
var deskAnswers = map[string]string{
	"human":  `{"text":"Of course. I'll get a colleague for you.","handoff":{"reason":"Asks for a refund of order 4821"}}`,
	"order":  `{"text":"Order 4821 left our warehouse on Monday. You can follow it at https://shop.example/track/4821."}`,
	"broken": `{"text":"I'm sorry about that. What would you like us to do?","buttons":[{"id":"new","label":"Send a new one"},{"id":"back","label":"Refund it"}]}`,
	"طلبي":   `{"text":"أهلاً عمر! طلبك في الطريق وسيصل غداً."}`,
}

func newDesk(t *testing.T) *desk {
	browsertest.Need(t)
	t.Parallel()
	d := &desk{t: t, node: rig.New(t, ""), telegram: faketelegram.Start(t)}
	d.node.Configure(fmt.Sprintf(`
http: {listen: %s, tokens: {operator: %s, people: {Maya: %s, Tom: %s}}}
agents: {helper: {type: nats, transcript: 20}}
channels: {telegram: {support: {connector: telegram, dm: {policy: open}, %s}}}`, d.node.HTTP, deskOperator, mayasToken, tomsToken, d.telegram.Options()))
	d.node.Start()
	_, err := d.node.Conn.Subscribe("chatweir.agent.helper", func(request *nats.Msg) {
		run := new(schemas.Context)
		_ = json.Unmarshal(request.Data, run) // an unreadable request gets the plain answer
		d.lastRun.Store(run)
		answer := `{"text":"Noted, thank you."}`
		for word, special := range deskAnswers {
			if strings.Contains(run.BodyForAgent, word) {
				answer = special
			}
		}
		_ = request.Respond([]byte(answer))
	})
	rig.Must(t, err)
	_, err = d.node.Conn.Subscribe("chatweir.ping.helper", func(ping *nats.Msg) { _ = ping.Respond([]byte(`{"status":"ok"}`)) })
	rig.Must(t, err)
	rig.Must(t, d.node.Conn.Flush())
	return d
}

// awaitShown waits until a person's chat shows n messages of the bot, and returns them.
func (d *desk) awaitShown(person faketelegram.Person, n int) (shown []channeltest.Message) {
	d.t.Helper()
	wait.Until(d.t, fmt.Sprint(n, " messages in the chat of ", person.Name), func() bool {
		shown = d.telegram.Shown(person.Chat())
		return len(shown) >= n
	})
	return shown
}

func TestATakeoverOutlivesARestart(t *testing.T) {
	d, ada := newDesk(t), faketelegram.Ada
	for i, text := range []string{"Where is my order?", "That is no help. Get me a human."} {
		d.telegram.Write(ada, text)
		d.awaitShown(ada, i+1)
	}
	omar := faketelegram.Person{ID: 8, Name: "عمر حداد"}
	d.telegram.Write(omar, "مرحباً، أين طلبي؟")
	d.awaitShown(omar, 1)

	maya, tom := withToken(t, d.node, mayasToken), withToken(t, d.node, tomsToken)
	maya.SeeCount(1, ".pages a")
	maya.See(".conversations li:first-child", omar.Name)
	maya.Until("an unread count in the title", `/^\([12]\) Inbox/.test(document.title)`)
	maya.Click(".tabs a", "Needs a person", "1")
	maya.SeeCount(1, ".conversations li")
	maya.Click(".conversations .unread", "Ada")
	maya.See(".banners", "asked for a person", "refund of order 4821")
	maya.See(".ours", "left our warehouse", "helper", "Sent")
	maya.Click("button", "Take over")
	maya.See(".thread header", "with Maya")
	maya.Click(".tabs a", "Mine")
	maya.See(".conversations", "Ada")

	// Tom finds the conversation by a word in it, and opens it by keyboard.
	tom.See(".conversations")
	tom.Press("/" + kb.Backspace + "warehouse") // the driver types a key even if the page has taken it as a shortcut
	tom.Until("the search in the URL", `location.search.endsWith("search=warehouse")`)
	tom.SeeCount(1, ".conversations li")
	tom.Script("document.activeElement.blur()")
	tom.Press("j")
	tom.See(".thread header", "Ada", "with Maya")

	// The draft survives a reload, and a double click sends it once.
	maya.Write(".reply textarea", "Hi Ada, this is Maya.")
	maya.Reload()
	maya.Until("the draft", `document.querySelector(".reply textarea").value === "Hi Ada, this is Maya."`)
	x, y := maya.Place(".reply button", "Send")
	browsertest.Run(maya.Browser, chromedp.MouseClickXY(x, y))
	browsertest.Run(maya.Browser, chromedp.MouseClickXY(x, y))
	tom.See(".by-human", "Hi Ada, this is Maya.", "Maya", "Sent")

	// A reply that is written while the service is down goes out once it is back, and so does the takeover.
	d.node.Kill()
	maya.Write(".reply textarea", "I have refunded you."+kb.Enter)
	maya.See(".outgoing", "Not confirmed yet")
	d.telegram.Write(ada, "Are you still there?")
	d.node.Start()
	tom.See(".by-human", "I have refunded you.", "Sent")
	tom.See(".theirs", "Are you still there?")
	maya.SeeNo(".outgoing")
	maya.See(".thread header", "with Maya")

	maya.Choose("select[name=assignee]", "Tom")
	tom.See(".thread header", "with Tom")
	tom.Click("button", "Hand back")
	maya.See(".thread header", "agent answers")
	d.telegram.Write(ada, "Thanks!")
	var texts []string
	for _, message := range d.awaitShown(ada, 5)[2:] {
		texts = append(texts, message.Text)
	}
	if want := []string{"Hi Ada, this is Maya.", "I have refunded you.", "Noted, thank you."}; !slices.Equal(texts, want) {
		t.Errorf("after the handoff the chat shows %q, want %q", texts, want)
	}
	if transcript := d.lastRun.Load().Transcript; !slices.ContainsFunc(transcript, func(e schemas.TranscriptEntry) bool { return strings.Contains(e.Text, "I have refunded you.") }) {
		t.Errorf("the agent was not told of the refund: %+v", transcript)
	}

	operator := withToken(t, d.node, deskOperator)
	operator.visit("actions")
	operator.See("tr", "sessions.reply", "console:Maya")
	operator.See("tr", "sessions.assign", "to Tom", "console:Maya")
	operator.See("tr", "sessions.resume", "console:Tom")
}

// picture returns a small PNG.
func picture(t *testing.T) string {
	canvas := image.NewRGBA(image.Rect(0, 0, 240, 130))
	for x := range 240 {
		for y := range 130 {
			shade := color.RGBA{uint8(150 + y/2), uint8(190 + y/4), 225, 255}
			if x > 75 && x < 165 && y > 35 && y < 105 {
				shade = color.RGBA{196, uint8(150 - (x-75)/4), 96, 255}
			}
			canvas.Set(x, y, shade)
		}
	}
	var out bytes.Buffer
	rig.Must(t, png.Encode(&out, canvas))
	return out.String()
}

func TestFilesAndQuestionsInAThread(t *testing.T) {
	d, ada := newDesk(t), faketelegram.Person{ID: 7, Name: "Ada Lovelace"}
	for person, text := range map[faketelegram.Person]string{
		{ID: 8, Name: "عمر حداد"}: "مرحباً، أين طلبي؟", {ID: 9, Name: "Robin Okafor"}: "Can I talk to a human, please?", {ID: 10, Name: "Lena Fischer"}: "Has my order shipped?",
	} {
		d.telegram.Write(person, text)
		d.awaitShown(person, 1)
	}
	d.telegram.Write(ada, "Hello! Where is my order?")
	d.awaitShown(ada, 1)
	d.telegram.WritePhoto(ada, "It came today, and it's broken", picture(t))
	question := d.awaitShown(ada, 2)[1]

	maya := withToken(t, d.node, mayasToken)
	maya.Click(".conversations a", "Ada")
	maya.Until("the photo", `document.querySelector(".theirs .picture img").naturalWidth === 240`)
	maya.See(".question", "Send a new one", "Waiting for an answer")
	d.telegram.Click(ada, ada.Chat(), question.ID, d.telegram.Buttons(question.ID)[1])
	maya.See(".choice.chosen", "Refund it")
	maya.See(".fact", "Ada Lovelace chose Refund it")
	noted := d.awaitShown(ada, 3)[2]
	d.telegram.React(ada, ada.Chat(), noted.ID, "👍")
	maya.See(".ours .reactions", "👍")

	// Sending while the agent answers takes the conversation over.
	maya.Give("drop", ".thread", "credit <note>.txt", "text/plain", `"24 euros"`)
	maya.Give("paste", ".reply textarea", "wrong.txt", "text/plain", `"no"`)
	maya.SeeCount(2, ".attached li")
	maya.SeeNo(".attached", "Uploading")
	maya.Click(".attached button[aria-label='Remove wrong.txt']")
	maya.Write(".reply textarea", "Hi Ada, Maya here. I've refunded the order, and here is your credit note."+kb.Enter)
	maya.See(".by-human", "credit <note>.txt", "8 B", "Sent")
	maya.See(".thread header", "with Maya")
	if calls := d.telegram.Calls("sendDocument"); len(calls) != 1 {
		t.Errorf("Telegram got %d documents, want 1", len(calls))
	}
	maya.Script(`fetch(document.querySelector("a.file").href).then((answer) => answer.text()).then((text) => (window.downloaded = text))`)
	maya.Until("the download", `window.downloaded === "24 euros"`)

	// The thread opens at its end, and stays there.
	operator := withToken(t, d.node, deskOperator)
	browsertest.Run(operator.Browser, chromedp.EmulateViewport(1440, 600))
	operator.Click(".pages a", "Inbox")
	operator.Click(".conversations a", "Ada")
	operator.Until("the thread's end", `((log) => log.scrollTop > 0 && log.scrollTop + log.clientHeight > log.scrollHeight - 2)(document.querySelector("[role=log]"))`)
	operator.CheckLooks("inbox")
	operator.Click(".conversations a", "عمر")
	operator.See(".ours", "أهلاً")
	operator.CheckLooks("inbox-arabic")
	operator.Click(".conversations a", "Robin")
	operator.Click(".thread .about")
	operator.See(".drawer .facts", "telegram.support")
	operator.CheckLooks("inbox-details")
	maya.visit("inbox")
	maya.See(".conversations")
	maya.CheckLooks("inbox-list")

	operator.visit("outbox?search=refunded")
	operator.Click(".list tbody tr")
	operator.See(".drawer a.file", "credit <note>.txt")
	operator.visit("outbox?search=What+would+you+like&status=sent")
	operator.Click(".list tbody tr:last-child")
	operator.See(".drawer .timeline", "question", "answered", "chose Refund it")
}
