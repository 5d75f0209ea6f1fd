package webchat

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/chatweir/chatweir/channel/web"
)

// rates are a minute's worth, on each node. 0 is no limit.
type rates struct {
	// NewVisitors is for one network address.
	NewVisitors int `yaml:"new_visitors"`
	// Messages and Uploads are for one visitor.
	Messages int `yaml:"messages"`
	Uploads  int `yaml:"uploads"`
}

const (
	// visitorsPerAddress is how many visitors' worth of messages and uploads one address may send.
	visitorsPerAddress = 10
	// uploadUnitBytes of a file count as one upload of its address. Otherwise one stranger
	// could fill the store of files within a minute, and push out everybody else's.
	uploadUnitBytes = 2 << 20
	// receiptsPerMinute and readsPerMinute are far above what the widget needs.
	receiptsPerMinute, readsPerMinute = 120, 1200
	// maxLimiterKeys bounds each generation of a limiter.
	maxLimiterKeys = 50_000
)

// limiter is a token bucket for each key, which holds a minute's worth. It keeps two
// generations of keys, and so forgets one only when its bucket would be full again.
type limiter struct {
	perMinute int

	mu            sync.Mutex
	recent, older map[string]*rate.Limiter
	turned        time.Time
}

// take uses some of a key's tokens. If there are too few, it returns how long until there are enough.
// More than a bucket holds count as all of it.
func (l *limiter) take(key string, now time.Time, tokens int) time.Duration {
	if l.perMinute == 0 {
		return 0
	}
	tokens = min(tokens, l.perMinute)
	l.mu.Lock()
	defer l.mu.Unlock()
	if now.Sub(l.turned) > time.Minute || len(l.recent) >= maxLimiterKeys {
		l.older, l.recent, l.turned = l.recent, map[string]*rate.Limiter{}, now
	}
	bucket := l.recent[key]
	if bucket == nil {
		if bucket = l.older[key]; bucket == nil {
			bucket = rate.NewLimiter(rate.Limit(l.perMinute)/60, l.perMinute)
		}
		l.recent[key] = bucket
	}
	if bucket.AllowN(now, tokens) {
		return 0
	}
	return time.Duration((float64(tokens) - bucket.TokensAt(now)) / float64(bucket.Limit()) * float64(time.Second))
}

// has reports whether a key has taken a token lately.
func (l *limiter) has(key string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.recent[key] != nil || l.older[key] != nil
}

// allowance limits one kind of request, by visitor and by address.
type allowance struct{ byVisitor, byAddress limiter }

func (a *allowance) set(perMinute int) {
	a.byVisitor.perMinute, a.byAddress.perMinute = perMinute, perMinute*visitorsPerAddress
}

// tooFast is the error of a request that is over a rate, with the time until it would not be.
type tooFast time.Duration

func (t tooFast) Error() string {
	return fmt.Sprintf("too many requests; try again in %d s", t.seconds())
}
func (t tooFast) seconds() int { return int(time.Duration(t)/time.Second) + 1 }

// admit counts a request that stores something. A visitor who has stored nothing yet also counts as a new one.
// weight is how many requests of its kind this one counts as, for its address.
func (s *site) admit(r *http.Request, who visitor, kind *allowance, weight int) error {
	now, address := time.Now(), web.ClientNetwork(r).String()
	known := strings.HasPrefix(who.id, userPrefix) || s.messages.byVisitor.has(who.id) || s.uploads.byVisitor.has(who.id)
	if !known && s.newVisitors.perMinute > 0 {
		returning, err := s.hasHistory(r.Context(), who.id)
		if err != nil {
			return err
		}
		if !returning {
			if wait := s.newVisitors.take(address, now, 1); wait > 0 {
				return tooFast(wait)
			}
		}
	}
	wait := kind.byVisitor.take(who.id, now, 1)
	if wait == 0 {
		wait = kind.byAddress.take(address, now, weight)
	}
	if wait > 0 {
		return tooFast(wait)
	}
	return nil
}

// uploadWeight returns how many uploads a request counts as, by its size.
func (s *site) uploadWeight(r *http.Request) int {
	size := r.ContentLength
	if size < 0 { // it doesn't say, so it may be as large as any
		size = s.files.Limit()
	}
	return int(max(1, min(size, s.files.Limit())/uploadUnitBytes))
}
