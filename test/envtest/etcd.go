package envtest

import (
	"context"
	"fmt"
	"net/http"
)

// startEtcd returns the URL on which etcd serves clients.
func (cp *ControlPlane) startEtcd(ctx context.Context) (string, error) {
	clientPort, err := cp.ports.reserve()
	if err != nil {
		return "", err
	}
	peerPort, err := cp.ports.reserve()
	if err != nil {
		return "", err
	}
	clientURL, peerURL := loopbackURL("http", clientPort), loopbackURL("http", peerPort)
	etcd, err := cp.guard.start(cp.binaries.etcd,
		"--data-dir="+cp.guard.path("etcd-data"),
		"--listen-client-urls="+clientURL,
		"--advertise-client-urls="+clientURL,
		"--listen-peer-urls="+peerURL,
		"--initial-advertise-peer-urls="+peerURL,
		"--initial-cluster=default="+peerURL,
		"--unsafe-no-fsync",
		// A lone member waits out most of an election timeout before it serves.
		"--heartbeat-interval=25",
		"--election-timeout=125",
	)
	if err != nil {
		return "", err
	}
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	return clientURL, etcd.await(ctx, func(ctx context.Context) error {
		return get(ctx, client, clientURL+"/health", nil)
	})
}

func loopbackURL(scheme string, port int) string {
	return fmt.Sprintf("%s://%s:%d", scheme, loopback, port)
}
