package console_test

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	"github.com/nats-io/nats.go"

	"github.com/chatweir/chatweir/internal/testkit/browsertest"
	"github.com/chatweir/chatweir/internal/testkit/rig"
)

// silence returns a second of audio, as a WAV file.
func silence() []byte {
	const rate = 8000
	file := append(binary.LittleEndian.AppendUint32([]byte("RIFF"), 36+rate), "WAVEfmt "...)
	for _, field := range []uint32{16, 1 | 1<<16, rate, rate, 1 | 8<<16} {
		file = binary.LittleEndian.AppendUint32(file, field)
	}
	file = binary.LittleEndian.AppendUint32(append(file, "data"...), rate)
	return append(file, bytes.Repeat([]byte{128}, rate)...)
}

// startMeta returns the address of a Graph API that has one voice message, and takes messages as out1, out2 and so on.
func startMeta(t *testing.T) string {
	var taken atomic.Int32
	meta := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var body bytes.Buffer
		_, _ = body.ReadFrom(r.Body) // what is missing shows on the page
		switch {
		case r.URL.Path == "/voice":
			_, _ = w.Write(silence())
		case strings.Contains(body.String(), "biz_opaque_callback_data"):
			fmt.Fprintf(w, `{"messages":[{"id":"out%d"}]}`, taken.Add(1))
		default:
			fmt.Fprintf(w, `{"id":"1","url":"http://%s/voice"}`, r.Host)
		}
	}))
	t.Cleanup(meta.Close)
	return meta.URL
}

func TestAWhatsAppThread(t *testing.T) {
	browsertest.Need(t)
	t.Parallel()
	ingress := rig.FreeAddr()
	node := rig.Start(t, fmt.Sprintf(`
ingress: {listen: %s}
agents: {helper: {type: nats}}
channels: {whatsapp: {main: {connector: whatsapp, dm: {policy: open}, delivery: {lane_rate: 0},
  phone_number_id: 1, token: token, app_secret: secret, verify_token: word, base_url: %q}}}`, ingress, startMeta(t)))
	_, err := node.Conn.Subscribe("chatweir.agent.helper", func(request *nats.Msg) {
		_ = request.Respond([]byte(`{"text":"Your order is on its way."}`))
	})
	rig.Must(t, err)
	rig.Must(t, node.Conn.Flush())
	call := func(list, item string) {
		body := fmt.Sprintf(`{"entry":[{"changes":[{"value":{"metadata":{"phone_number_id":1},"contacts":[{"profile":{"name":"Ada"},"wa_id":"1555"}],%q:[{%s}]}}]}]}`, list, item)
		mac := hmac.New(sha256.New, []byte("secret"))
		mac.Write([]byte(body))
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+ingress+"/in/whatsapp/main", strings.NewReader(body))
		rig.Must(t, err)
		request.Header.Set("X-Hub-Signature-256", fmt.Sprintf("sha256=%x", mac.Sum(nil)))
		response, err := http.DefaultClient.Do(request)
		rig.Must(t, err)
		response.Body.Close()
	}
	write := func(id, content string) {
		call("messages", fmt.Sprintf(`"id":%q,"from":"1555","timestamp":"%d",%s`, id, time.Now().Unix(), content))
	}

	write("in1", `"type":"audio","audio":{"id":"9","mime_type":"audio/wav"}`)
	b := asOperator(t, node)
	b.visit("inbox")
	b.Click(".conversations a", "Ada")
	b.See(".banners", "The window for replies closes")
	b.Until("a second of audio", b.Element("audio")+"?.duration === 1")
	b.See(".ours", "on its way", "Sent")
	call("statuses", `"id":"out1","status":"read","recipient_id":"1555"`)
	b.See(".ours", "on its way", "Read")

	write("in2", `"type":"reaction","reaction":{"message_id":"out1","emoji":"👍"}`)
	b.See(".reactions", "👍")
	write("in3", `"type":"reaction","reaction":{"message_id":"out1"}`)
	b.SeeNo(".reactions")

	b.Write("textarea", "Is there anything else?"+kb.Enter)
	b.See(".ours", "anything else", "Sent")
	call("statuses", `"id":"out2","status":"failed","recipient_id":"1555","errors":[{"code":131047}]`)
	b.See(".not-seen", "anything else", "Not delivered: the 24-hour window is closed")
	b.CheckLooks("whatsapp")
}
