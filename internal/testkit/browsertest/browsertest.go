// Package browsertest drives a real Chromium for the tests of pages.
//
// A package that uses it calls [Stop] at the end of its TestMain.
package browsertest

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/chatweir/chatweir/internal/testkit/wait"
)

// patience bounds every wait for a page.
const patience = 40 * time.Second

// Screenshots is the folder that [Browser.CheckLooks] saves its pictures in, if any.
var Screenshots = flag.String("screenshots", "", "save a picture of each page in this `folder`")

// chromium is the one browser process of a package's tests.
var chromium struct {
	once sync.Once
	ctx  context.Context
	stop func()
	err  error
}

// Stop ends the browser's process, if a test has started it.
func Stop() {
	if chromium.stop != nil {
		chromium.stop()
	}
}

// Need skips a test if there is no Chromium, or fails it under CHATWEIR_TEST_ALL=1. It returns the program's path.
func Need(t testing.TB) string {
	if testing.Short() {
		t.Skip("drives a browser")
	}
	// The headless shell is Chromium without its own windows and menus, which take much time to prepare for each test.
	for _, name := range []string{"chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"} {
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

// Browser is a tab. A script error in it, or a breach of a content policy, fails the test.
type Browser struct {
	T testing.TB
	// Ctx is for chromedp's own calls.
	Ctx context.Context
	// Base is what [Browser.Open] puts before a page.
	Base string
	// Root is an expression for the node in which selectors are looked up. It is the document unless a test sets it.
	Root string
}

// New returns a tab with cookies and storage of its own, which can reach only 127.0.0.1.
func New(t testing.TB, base string) *Browser {
	path := Need(t)
	chromium.once.Do(func() {
		options := append(chromedp.DefaultExecAllocatorOptions[:],
			chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.Flag("no-sandbox", os.Geteuid() == 0),
			chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("hide-scrollbars", true),
			chromedp.Flag("force-prefers-reduced-motion", true), // animations cost much CPU with no GPU
			chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.WSURLReadTimeout(time.Minute))
		allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
		ctx, cancel := chromedp.NewContext(allocator)
		chromium.ctx, chromium.stop = ctx, func() { cancel(); stop() }
		chromium.err = chromedp.Do(ctx)
	})
	if chromium.err != nil {
		t.Fatal(chromium.err)
	}
	return openTab(t, base, chromium.ctx, chromedp.WithNewBrowserContext())
}

// NewTab returns another tab with the same cookies and storage.
func (b *Browser) NewTab() *Browser { return openTab(b.T, b.Base, b.Ctx) }

func openTab(t testing.TB, base string, parent context.Context, options ...chromedp.ContextOption) *Browser {
	ctx, cancel := chromedp.NewContext(parent, options...)
	var listening sync.WaitGroup
	t.Cleanup(func() { cancel(); listening.Wait() })
	b := &Browser{T: t, Ctx: ctx, Base: base, Root: "document"}
	b.must(chromedp.Do(ctx, chromedp.EmulateViewport(1440, 900)))
	_, err := chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	b.must(err)
	messages := chromedp.Console(ctx)
	listening.Go(func() {
		for message, err := range messages {
			if err == nil && message.Source != "network" && (message.IsException() || message.Type == "error") {
				t.Errorf("the browser reports: %s (%s:%d)", message, message.URL, message.Line+1)
			}
		}
	})
	return b
}

func (b *Browser) must(err error) {
	b.T.Helper()
	if err != nil {
		b.T.Fatal(err)
	}
}

// Run carries out one of chromedp's actions, and returns its result.
func Run[T any](b *Browser, action chromedp.Action[T]) T {
	b.T.Helper()
	ctx, cancel := context.WithTimeout(b.Ctx, patience)
	defer cancel()
	value, err := chromedp.Run(ctx, action)
	b.must(err)
	return value
}

// Open loads a page.
func (b *Browser) Open(page string) { b.T.Helper(); Run(b, chromedp.Navigate(b.Base+page)) }

// Reload loads the page again.
func (b *Browser) Reload() { b.T.Helper(); Run(b, chromedp.Reload()) }

// Press types keys.
func (b *Browser) Press(keys string) { b.T.Helper(); Run(b, chromedp.KeyEvent(keys)) }

// Script runs statements in the page. They may leave it, as history.back() does.
func (b *Browser) Script(statements string) {
	b.T.Helper()
	ctx, cancel := context.WithTimeout(b.Ctx, patience)
	defer cancel()
	_, err := chromedp.Run(ctx, chromedp.Evaluate[bool]("(() => {"+statements+"})(), true"))
	// The page may be gone before it has answered.
	if err != nil && !strings.Contains(err.Error(), "Inspected target navigated") {
		b.T.Fatal(err)
	}
}

// Until waits for an expression to be true. It outlasts a navigation.
func (b *Browser) Until(what, expression string) {
	b.T.Helper()
	began := time.Now()
	wait.UntilWithin(b.T, 2*patience, what, func() bool {
		ok, err := chromedp.Run(b.Ctx, chromedp.Evaluate[bool]("Boolean("+expression+")"))
		if !ok && time.Since(began) > patience {
			text := Run(b, chromedp.Evaluate[string]("[...("+b.Root+" ?? document).children].map((e) => e.innerText).join('')"))
			b.T.Fatalf("waited for %s (%v); the page %s says:\n%.3000s", what, err, Run(b, chromedp.Evaluate[string]("location.href")), text)
		}
		return ok
	})
}

// Element is an expression for the first visible match of a selector that holds all the texts.
func (b *Browser) Element(selector string, texts ...string) string {
	arguments, _ := json.Marshal(append([]string{selector}, texts...))
	return fmt.Sprintf(`(([selector, ...texts]) => [...%s.querySelectorAll(selector)]
		.find((e) => e.checkVisibility() && texts.every((text) => e.textContent.includes(text))))(%s)`, b.Root, arguments)
}

// See waits for such an element.
func (b *Browser) See(selector string, texts ...string) {
	b.T.Helper()
	b.Until(selector+" with "+strings.Join(texts, ", "), b.Element(selector, texts...))
}

// SeeNo waits until there is none.
func (b *Browser) SeeNo(selector string, texts ...string) {
	b.T.Helper()
	b.Until("no "+selector+" with "+strings.Join(texts, ", "), "!"+b.Element(selector, texts...))
}

// SeeCount waits until a selector has n matches.
func (b *Browser) SeeCount(n int, selector string) {
	b.T.Helper()
	b.Until(fmt.Sprint(n, " of ", selector), fmt.Sprintf("%s.querySelectorAll(%q).length === %d", b.Root, selector, n))
}

// Place returns the middle of an element, once it is enabled, uncovered and has stopped moving.
func (b *Browser) Place(selector string, texts ...string) (x, y float64) {
	b.T.Helper()
	b.Until("a clickable "+selector+" with "+strings.Join(texts, ", "), `((e) => {
		if (!e || e.disabled) return false;
		e.scrollIntoView({ block: "center" });
		const box = e.getClientRects()[0], before = String(window.place);
		window.place = [box.x + box.width / 2, box.y + box.height / 2];
		window.still = before === String(window.place) ? window.still + 1 : 0;
		return window.still > 2 && e.contains(`+b.Root+`.elementFromPoint(...window.place));
	})(`+b.Element(selector, texts...)+")")
	place := Run(b, chromedp.Evaluate[[2]float64]("window.still = 0, window.place"))
	return place[0], place[1]
}

// Click uses the mouse on an element.
func (b *Browser) Click(selector string, texts ...string) {
	b.T.Helper()
	Run(b, chromedp.MouseClickXY(b.Place(selector, texts...)))
}

// Write clicks a field and types.
func (b *Browser) Write(selector, text string) {
	b.T.Helper()
	b.Click(selector)
	b.Press(text)
}

// Choose picks an option of a select element by its value.
func (b *Browser) Choose(selector, value string) {
	b.T.Helper()
	b.Until("the option "+value, fmt.Sprintf("[...%s.options].some((o) => o.value === %q)", b.Element(selector), value))
	b.Script(fmt.Sprintf(`const e = %s; e.value = %q; e.dispatchEvent(new Event("change", { bubbles: true }))`, b.Element(selector), value))
}

// Give drops or pastes a file on an element. how is "drop" or "paste", and content an expression for a part of a Blob.
func (b *Browser) Give(how, selector, name, contentType, content string) {
	b.T.Helper()
	b.See(selector)
	b.Script(fmt.Sprintf(`const data = new DataTransfer();
		data.items.add(new File([%s], %q, { type: %q }));
		const options = { bubbles: true, cancelable: true, dataTransfer: data, clipboardData: data };
		%s.dispatchEvent(%q === "drop" ? new DragEvent("drop", options) : new ClipboardEvent("paste", options))`, content, name, contentType, b.Element(selector), how))
}

// looks are the ways in which every page must fit.
var looks = []struct {
	name, theme, direction string
	width, height          int64
}{
	{"dark", "dark", "ltr", 1440, 900},
	{"rtl", "light", "rtl", 1280, 800},
	{"phone", "light", "ltr", 390, 800},
	{"light", "light", "ltr", 1440, 900},
}

// CheckLooks fails the test if the page scrolls sideways in dark mode, right to left, on a phone or as it was.
func (b *Browser) CheckLooks(name string) {
	b.T.Helper()
	for _, look := range looks {
		Run(b, chromedp.EmulateViewport(look.width, look.height))
		_, err := chromedp.Call(b.Ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: look.theme}, {Name: "prefers-reduced-motion", Value: "reduce"}},
		})
		b.must(err)
		b.Script(fmt.Sprintf("document.documentElement.dir = %q", look.direction))
		if Run(b, chromedp.Evaluate[bool](`[document.documentElement, ...`+b.Root+`.querySelectorAll("dialog, [role=log]")].some((e) => e.scrollWidth > e.clientWidth)`)) {
			b.T.Errorf("%s scrolls sideways in the look %s", name, look.name)
		}
		if *Screenshots != "" {
			b.must(os.WriteFile(filepath.Join(*Screenshots, name+"-"+look.name+".png"), Run(b, chromedp.CaptureScreenshot()), 0o644))
		}
	}
}
