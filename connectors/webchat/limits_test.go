package webchat

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/chatweir/chatweir/channel/filetest"
)

func TestReceiptsAreLimitedByAddress(t *testing.T) {
	site := newBench(t, "").adapter.site.Load()
	request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/read", nil)
	const share = visitorsPerAddress * receiptsPerMinute
	for i := range 2 * share {
		if site.admit(request, visitor{id: fmt.Sprint(userPrefix, i)}, &site.receipts, 1) != nil {
			if i < share {
				t.Errorf("receipt %d is refused", i)
			}
			return
		}
	}
	t.Error("one address may send any number of receipts")
}

func TestLargeUploadsUseUpTheShareOfTheirAddress(t *testing.T) {
	site := newBench(t, "").adapter.site.Load()
	request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/files", nil)
	site.files = new(filetest.Store).For("site", "main")
	request.ContentLength = 5 * uploadUnitBytes
	admitted := 0
	for admitted < 100 && site.admit(request, visitor{id: fmt.Sprint(userPrefix, admitted)}, &site.uploads, site.uploadWeight(request)) == nil {
		admitted++
	}
	if admitted != 20 {
		t.Errorf("one address may upload %d files of 10 MiB at once, want 20", admitted)
	}
}
