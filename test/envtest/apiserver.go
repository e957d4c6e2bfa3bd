package envtest

import (
	"context"
	"errors"
	"os"
	"strconv"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// configureAPIServer fixes all that stays the same across restarts.
func (cp *ControlPlane) configureAPIServer(etcdURL string) error {
	port, err := cp.ports.reserve()
	if err != nil {
		return err
	}
	host := loopbackURL("https", port)
	if cp.authority, err = newAuthority(); err != nil {
		return err
	}
	if cp.admin, err = cp.authority.clientConfig(host, "admin", "system:masters"); err != nil {
		return err
	}
	serving, err := cp.authority.servingPair()
	if err != nil {
		return err
	}
	caFile, certFile, keyFile := cp.guard.path("ca.crt"), cp.guard.path("apiserver.crt"), cp.guard.path("apiserver.key")
	cp.kubeconfig = cp.guard.path("kubeconfig")
	cp.apiServerArgs = []string{
		"--etcd-servers=" + etcdURL,
		"--bind-address=" + loopback,
		"--advertise-address=" + loopback,
		"--secure-port=" + strconv.Itoa(port),
		// A loopback address is not allowed in the kubernetes Service's endpoints.
		"--endpoint-reconciler-type=none",
		"--cert-dir=" + cp.guard.dir,
		"--client-ca-file=" + caFile,
		"--tls-cert-file=" + certFile,
		"--tls-private-key-file=" + keyFile,
		"--service-account-issuer=" + host,
		"--service-account-key-file=" + keyFile,
		"--service-account-signing-key-file=" + keyFile,
		"--service-cluster-ip-range=10.0.0.0/16",
		"--authorization-mode=RBAC",
		"--allow-privileged=true",
		// Nothing here creates service accounts or lifts a new Node's taint.
		"--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
	}
	return errors.Join(
		os.WriteFile(caFile, cp.authority.pair.cert, 0o600),
		os.WriteFile(certFile, serving.cert, 0o600),
		os.WriteFile(keyFile, serving.key, 0o600),
		writeKubeconfig(cp.kubeconfig, cp.admin),
	)
}

func (cp *ControlPlane) startAPIServer(ctx context.Context) error {
	client, err := rest.HTTPClientFor(cp.admin)
	if err != nil {
		return err
	}
	server, err := cp.guard.start(cp.binaries.apiServer, cp.apiServerArgs...)
	if err != nil {
		return err
	}
	cp.apiServer = server
	return server.await(ctx, func(ctx context.Context) error {
		// The built-in namespaces are created in the background, after readiness.
		for _, path := range []string{"/readyz", "/api/v1/namespaces/kube-system", "/api/v1/namespaces/default"} {
			if err := get(ctx, client, cp.admin.Host+path, nil); err != nil {
				return err
			}
		}
		return nil
	})
}

func writeKubeconfig(path string, cfg *rest.Config) error {
	const name = "envtest"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: cfg.Host, CertificateAuthorityData: cfg.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {ClientCertificateData: cfg.CertData, ClientKeyData: cfg.KeyData}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path)
}
