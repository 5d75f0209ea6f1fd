package rig

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"syscall"
)

// Test processes run side by side, so each takes its ports from blocks of its own. It claims one by listening on its first port.
const lowestPort, blockPorts, blocks = 10000, 100, 100

var ports struct {
	sync.Mutex
	next   int
	claims []net.Listener
}

func loopback(port int) string { return fmt.Sprint("127.0.0.1:", port) }

// strictly can't listen on a port that an earlier test's closed connections still hold. Go would, but whisper-server can't.
var strictly = net.ListenConfig{Control: func(_, _ string, socket syscall.RawConn) error {
	var refusal error
	err := socket.Control(func(fd uintptr) {
		refusal = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 0)
	})
	return errors.Join(err, refusal)
}}

// FreeAddr returns an unused loopback address below the ephemeral range, so that it stays free across a restart.
func FreeAddr() string {
	ports.Lock()
	defer ports.Unlock()
	for {
		for ports.next%blockPorts == 0 {
			first := lowestPort + rand.N(blocks)*blockPorts
			if claim, err := net.Listen("tcp", loopback(first)); err == nil {
				ports.next, ports.claims = first+1, append(ports.claims, claim)
			}
		}
		addr := loopback(ports.next)
		ports.next++
		// A child that is forked during this test keeps the port for a moment, so Servers.Start tries again.
		if listener, err := strictly.Listen(context.Background(), "tcp", addr); err == nil && listener.Close() == nil {
			return addr
		}
	}
}
