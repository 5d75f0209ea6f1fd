package console

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// contentPolicy lets a page load only the console's own files, and lets no string become markup or code.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; media-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// guard keeps other sites' pages out. Without it, any page that an operator
// visits could use a console on loopback: by a form, or by pointing its own name at 127.0.0.1.
func (c *Console) guard(next http.Handler) http.Handler {
	origins := http.NewCrossOriginProtection()
	return handler(func(w http.ResponseWriter, r *http.Request) error {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		if !c.knowsHost(r) {
			return refuse(http.StatusForbidden, "chatweir is not served as %q; add that name to http.hosts", hostName(r.Host))
		}
		// A GET changes nothing, but the feed and the charts cost work, so only pages may be reached from elsewhere.
		judged := *r
		if strings.HasPrefix(r.URL.Path, "/api/") && r.Header.Get("Sec-Fetch-Dest") != "document" {
			judged.Method = http.MethodPost
		}
		if origins.Check(&judged) != nil {
			return refuse(http.StatusForbidden, "requests from another origin are refused")
		}
		next.ServeHTTP(w, r)
		return nil
	})
}

// knowsHost reports whether a request names loopback, the address that it came in on, or one of http.hosts.
func (c *Console) knowsHost(r *http.Request) bool {
	settings, name := c.Config().HTTP, hostName(r.Host)
	if address, err := netip.ParseAddr(name); name == "localhost" || (err == nil && address.IsLoopback()) {
		return true
	}
	known := append([]string{settings.Listen}, settings.Hosts...)
	if local, ok := r.Context().Value(http.LocalAddrContextKey).(net.Addr); ok {
		known = append(known, local.String())
	}
	return name != "" && slices.ContainsFunc(known, func(host string) bool { return hostName(host) == name })
}

// hostName returns the bare name in a Host header, an address or a URL.
func hostName(host string) string {
	host = strings.ToLower(strings.TrimSpace(host))
	if address, err := netip.ParseAddr(host); err == nil {
		return address.String()
	}
	if !strings.Contains(host, "://") {
		host = "//" + host
	}
	parsed, err := url.Parse(host)
	if err != nil {
		return ""
	}
	return strings.TrimSuffix(parsed.Hostname(), ".")
}
