package console

import (
	"strings"
	"testing"
)

func TestProfilesAreForTheOperatorAlone(t *testing.T) {
	s := newSite(t, allTokens)
	s.want(401, "GET /debug/pprof/heap", "")
	s.want(403, "GET /debug/pprof/heap", "", bearer(readOnlyToken))
	s.want(403, "GET /debug/pprof/profile", "", bearer(adasToken))
	s.want(404, "GET /debug/pprof/other", "", bearer(operatorToken))
	s.want(400, "GET /debug/pprof/profile?seconds=0", "", bearer(operatorToken))
	const gzipped = "\x1f\x8b"
	for path, start := range map[string]string{"": "profile\nallocs\n", "goroutine?debug=1": "goroutine profile:", "heap": gzipped, "profile?seconds=1": gzipped} {
		if got := s.want(200, "GET /debug/pprof/"+path, "", bearer(operatorToken)); !strings.HasPrefix(got.body, start) {
			t.Errorf("%s starts with %.30q, want %q", path, got.body, start)
		}
	}
}
