package envtest

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

const loopback = "127.0.0.1"

// Ports come from below the range that kernels give to outgoing connections,
// one of which could otherwise take a port while its server is (re)starting.
const firstPort, lastPort = 20000, 29999

// portSet holds a UDP socket on the number of each TCP port in use. That keeps
// other control planes, in any process, off the port while nothing listens on
// it, and needs no cleaning up after a crash.
type portSet []net.PacketConn

func (s *portSet) reserve() (port int, err error) {
	for range 100 {
		port = firstPort + rand.IntN(lastPort-firstPort+1)
		if err = s.claim(net.JoinHostPort(loopback, strconv.Itoa(port))); err == nil {
			return port, nil
		}
	}
	return 0, fmt.Errorf("finding a free port from %d to %d: %w", firstPort, lastPort, err)
}

func (s *portSet) claim(address string) error {
	marker, err := net.ListenPacket("udp4", address)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp4", address)
	if err != nil {
		_ = marker.Close()
		return err
	}
	*s = append(*s, marker)
	return listener.Close()
}

func (s *portSet) release() {
	for _, marker := range *s {
		_ = marker.Close()
	}
	*s = nil
}
