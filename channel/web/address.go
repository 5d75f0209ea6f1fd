package web

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// ClientNetwork returns the network that a request comes from, for limits by client. X-Forwarded-For is believed only as far
// back as it was written by hosts on private networks, which is where one's own proxies are.
func ClientNetwork(r *http.Request) netip.Prefix {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr) // those that can't be read share the zero address
	address := peer.Addr().Unmap()
	for _, hop := range slices.Backward(strings.Split(strings.Join(r.Header.Values("X-Forwarded-For"), ","), ",")) {
		if !address.IsLoopback() && !address.IsPrivate() {
			break
		}
		hop = strings.TrimSpace(hop)
		before, err := netip.ParseAddr(hop)
		if withPort, portErr := netip.ParseAddrPort(hop); portErr == nil {
			before, err = withPort.Addr(), nil
		}
		if err != nil {
			break
		}
		address = before.Unmap()
	}
	// Whoever has one IPv6 address has its whole /64.
	network, _ := address.Prefix(min(address.BitLen(), 64))
	return network
}
