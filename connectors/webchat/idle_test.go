package webchat_test

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/chatweir/chatweir/internal/testkit/rig"
)

// BenchmarkIdleVisitors reports how much memory a real node takes for 5,000 visitors who each have read their history and hold a socket.
func BenchmarkIdleVisitors(b *testing.B) {
	const visitors = 5000
	ingress := rig.FreeAddr()
	node := rig.Start(b, siteConfig(ingress, ""))
	resident := func() float64 {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", node.PID()))
		if err != nil {
			b.Skip("needs /proc")
		}
		kibibytes, err := strconv.ParseFloat(string(regexp.MustCompile(`VmRSS:\s*(\d+)`).FindSubmatch(status)[1]), 64)
		rig.Must(b, err)
		return kibibytes / 1024
	}

	before := resident()
	var sockets []*websocket.Conn
	for i := range visitors {
		credential := fmt.Sprintf("%032d", i)
		socket, _, err := websocket.Dial(b.Context(), "ws://"+ingress+chatPath+"socket", nil) //nolint:bodyclose // the socket owns it
		rig.Must(b, err)
		b.Cleanup(func() { _ = socket.CloseNow() })
		rig.Must(b, socket.Write(b.Context(), websocket.MessageText, []byte(credential)))
		_, _, err = socket.Read(b.Context())
		rig.Must(b, err)
		sockets = append(sockets, socket)

		request, err := http.NewRequestWithContext(b.Context(), http.MethodPost, "http://"+ingress+chatPath+"history", strings.NewReader("{}"))
		rig.Must(b, err)
		request.Header.Set("Authorization", "Bearer "+credential)
		request.Close = true
		response, err := http.DefaultClient.Do(request)
		rig.Must(b, err)
		rig.Must(b, response.Body.Close())
	}
	// One operation is a ping of every visitor, which each browser makes every 25 s.
	for b.Loop() {
		for _, socket := range sockets {
			rig.Must(b, socket.Write(b.Context(), websocket.MessageText, []byte("ping")))
			_, _, err := socket.Read(b.Context())
			rig.Must(b, err)
		}
	}
	after := resident()
	b.ReportMetric(after-before, "MiB-added")
	b.ReportMetric(after, "MiB-in-all")
}
