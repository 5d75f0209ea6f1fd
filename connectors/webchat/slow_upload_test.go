package webchat

import (
	"net/http/httptest"
	"testing"
	"time"
)

func TestAnUploadThatOutlastsTheTimeForItsAnswerIsAnswered(t *testing.T) {
	b := newBench(t, "")
	server := httptest.NewUnstartedServer(b.adapter.Mount(t.Context(), port{b}).Handler)
	server.Config.WriteTimeout = time.Nanosecond // any upload is slower
	server.Start()
	t.Cleanup(server.Close)
	b.url = server.URL
	b.call(200, ada, "POST /files?name=a.txt", "text")
}
