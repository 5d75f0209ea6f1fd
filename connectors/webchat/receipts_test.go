package webchat

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestReceiptsAreLimitedByAddress(t *testing.T) {
	site := newBench(t, "").adapter.site.Load()
	request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/read", nil)
	const share = visitorsPerAddress * receiptsPerMinute
	for i := range 2 * share {
		if site.admit(request, visitor{id: fmt.Sprint(userPrefix, i)}, &site.receipts) != nil {
			if i < share {
				t.Errorf("receipt %d is refused", i)
			}
			return
		}
	}
	t.Error("one address may send any number of receipts")
}
