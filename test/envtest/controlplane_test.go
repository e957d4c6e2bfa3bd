//go:build unix

package envtest

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"
)

func crdYAML(kind string) []byte {
	return fmt.Appendf(nil, `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]ss.test.example}
spec:
  group: test.example
  scope: Namespaced
  names: {kind: %[1]s, plural: %[2]ss}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`, kind, strings.ToLower(kind))
}

func TestControlPlane(t *testing.T) {
	var ambientRequests atomic.Int64
	ambient := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { ambientRequests.Add(1) }))
	defer ambient.Close()
	kubeconfig := filepath.Join(t.TempDir(), "ambient")
	require.NoError(t, writeKubeconfig(kubeconfig, &rest.Config{Host: ambient.URL}))
	t.Setenv("KUBECONFIG", kubeconfig)
	t.Setenv("USE_EXISTING_CLUSTER", "true")
	t.Setenv("ETCD_DATA_DIR", t.TempDir()) // etcd refuses a variable that repeats a flag

	crdDir, gadgets := t.TempDir(), &apiextensionsv1.CustomResourceDefinition{}
	require.NoError(t, os.WriteFile(filepath.Join(crdDir, "widgets.yaml"), crdYAML("Widget"), 0o600))
	require.NoError(t, yaml.Unmarshal(crdYAML("Gadget"), gadgets))
	cp, admin := start(t, Options{CRDPaths: []string{crdDir}, CRDs: []*apiextensionsv1.CustomResourceDefinition{gadgets}})

	t.Run("serves CRDs from paths and objects", func(t *testing.T) {
		served, err := admin.Discovery().ServerResourcesForGroupVersion("test.example/v1")
		require.NoError(t, err)
		assert.Len(t, served.APIResources, 2)
		assert.Empty(t, gadgets.ResourceVersion, "the caller's CRD was modified")
	})

	t.Run("kubectl works with the kubeconfig", func(t *testing.T) {
		out, err := exec.Command(cp.Kubectl(), "--kubeconfig", cp.Kubeconfig(), "--cache-dir", t.TempDir(),
			"get", "namespace", "default", "-o", "name").Output()
		require.NoError(t, err)
		assert.Equal(t, "namespace/default\n", string(out))
	})

	t.Run("a user is known by name and has no rights", func(t *testing.T) {
		cfg, err := cp.UserConfig("operator", "team")
		require.NoError(t, err)
		user := kubernetes.NewForConfigOrDie(cfg)
		who, err := user.AuthenticationV1().SelfSubjectReviews().Create(t.Context(), &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
		require.NoError(t, err)
		assert.Equal(t, "operator", who.Status.UserInfo.Username)
		assert.Contains(t, who.Status.UserInfo.Groups, "team")
		_, err = user.CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{})
		assert.True(t, apierrors.IsForbidden(err), err)
		_, err = cp.UserConfig("")
		assert.ErrorContains(t, err, "needs a name")
	})

	t.Run("a restart ends watches and keeps the address and data", func(t *testing.T) {
		configMaps := admin.CoreV1().ConfigMaps("default")
		before, err := configMaps.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "kept"}}, metav1.CreateOptions{})
		require.NoError(t, err)
		watch, err := configMaps.Watch(t.Context(), metav1.ListOptions{ResourceVersion: before.ResourceVersion})
		require.NoError(t, err)
		defer watch.Stop()

		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		require.ErrorIs(t, cp.RestartAPIServer(cancelled), context.Canceled)
		require.NoError(t, cp.RestartAPIServer(t.Context()))

		select {
		case <-watch.ResultChan():
		case <-time.After(patience):
			t.Error("the watch outlived its server")
		}
		after, err := configMaps.Get(t.Context(), "kept", metav1.GetOptions{})
		require.NoError(t, err)
		assert.Equal(t, before.UID, after.UID)
	})

	t.Run("Stop may be repeated and is final", func(t *testing.T) {
		require.NoError(t, cp.Stop())
		require.NoError(t, cp.Stop())
		assert.NoDirExists(t, cp.guard.dir)
		assert.ErrorContains(t, cp.RestartAPIServer(t.Context()), "stopped")
	})

	assert.Zero(t, ambientRequests.Load(), "the ambient cluster was contacted")
}

func TestBadOptionsNameTheFix(t *testing.T) {
	t.Parallel()
	for want, opts := range map[string]Options{
		"set Options.ControllerManager": {PodFate: defaultFate},
		"Options.CRDPaths":              {CRDPaths: []string{filepath.Join(t.TempDir(), "missing")}},
		"nil at Options.CRDs[0]":        {CRDs: []*apiextensionsv1.CustomResourceDefinition{nil}},
	} {
		_, err := Start(t.Context(), opts)
		assert.ErrorContains(t, err, want)
	}
}

func TestAPortIsNotReservedTwice(t *testing.T) {
	t.Parallel()
	var first, second portSet
	defer first.release()
	defer second.release()
	port, err := first.reserve()
	require.NoError(t, err)
	assert.Error(t, second.claim(fmt.Sprintf("%s:%d", loopback, port)))
}
