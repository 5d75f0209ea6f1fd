package console_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/chatweir/chatweir/internal/testkit/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// browser is a real Chromium on a node's console. A script error, or a breach of the content policy, fails the test.
type browser struct {
	t    *testing.T
	ctx  context.Context
	base string
}

func findChromium(t *testing.T) string {
	if testing.Short() {
		t.Skip("drives a browser")
	}
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	if os.Getenv("CHATWEIR_TEST_ALL") == "1" {
		t.Fatal("chromium is not on PATH")
	}
	t.Skip("chromium is not on PATH")
	return ""
}

func newBrowser(t *testing.T, node *rig.Node) *browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(findChromium(t)), chromedp.DisableGPU, chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("hide-scrollbars", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.WSURLReadTimeout(rig.Patience))
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, cancel := chromedp.NewContext(allocator)
	var listening sync.WaitGroup
	t.Cleanup(func() { cancel(); stop(); listening.Wait() })
	rig.Must(t, chromedp.Do(ctx, chromedp.EmulateViewport(1440, 900)))
	messages := chromedp.Console(ctx)
	listening.Go(func() {
		for message, err := range messages {
			if err == nil && message.Source != "network" && (message.IsException() || message.Type == "error") {
				t.Errorf("the browser reports: %s (%s:%d)", message, message.URL, message.Line+1)
			}
		}
	})
	return &browser{t, ctx, "http://" + node.HTTP + "/"}
}

func run[T any](b *browser, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, rig.Patience)
	defer cancel()
	value, err := chromedp.Run(ctx, action)
	rig.Must(b.t, err)
	return value
}

func (b *browser) open(page string)  { b.t.Helper(); run(b, chromedp.Navigate(b.base+page)) }
func (b *browser) press(keys string) { b.t.Helper(); run(b, chromedp.KeyEvent(keys)) }

// until waits for an expression to be true. It outlasts a navigation.
func (b *browser) until(what, expression string) {
	b.t.Helper()
	for began := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		ok, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+expression+")"))
		if ok {
			return
		} else if time.Since(began) > rig.Patience/2 {
			b.t.Fatalf("waited for %s (%v); the page says:\n%s", what, err, run(b, chromedp.Evaluate[string]("document.body.innerText")))
		}
	}
}

// element is an expression for the first visible match of a selector that holds all the texts.
func element(selector string, texts ...string) string {
	arguments, _ := json.Marshal(append([]string{selector}, texts...))
	return fmt.Sprintf(`(([selector, ...texts]) => [...document.querySelectorAll(selector)]
		.find((e) => e.checkVisibility() && texts.every((text) => e.textContent.includes(text))))(%s)`, arguments)
}

func (b *browser) see(selector string, texts ...string) {
	b.t.Helper()
	b.until(selector+" with "+strings.Join(texts, ", "), element(selector, texts...))
}

func (b *browser) seeNo(selector string, texts ...string) {
	b.t.Helper()
	b.until("no "+selector+" with "+strings.Join(texts, ", "), "!"+element(selector, texts...))
}

// click uses the mouse, once the element is enabled, uncovered and has stopped moving.
func (b *browser) click(selector string, texts ...string) {
	b.t.Helper()
	b.until("a clickable "+selector+" with "+strings.Join(texts, ", "), `((e) => {
		if (!e || e.disabled) return false;
		e.scrollIntoView({ block: "center" });
		const box = e.getClientRects()[0], before = String(window.place);
		window.place = [box.x + box.width / 2, box.y + box.height / 2];
		window.still = before === String(window.place) ? window.still + 1 : 0;
		return window.still > 2 && e.contains(document.elementFromPoint(...window.place));
	})(`+element(selector, texts...)+")")
	place := run(b, chromedp.Evaluate[[2]float64]("window.still = 0, window.place"))
	run(b, chromedp.MouseClickXY(place[0], place[1]))
}

func (b *browser) write(selector, text string) {
	b.t.Helper()
	b.click(selector)
	b.press(text)
}

// confirm applies the change that is being previewed.
func (b *browser) confirm(label string) {
	b.t.Helper()
	b.click(".dialog footer button:last-child", label)
	b.seeNo(".dialog")
}
