package main

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/examples/internal/demo"
	v1 "github.com/kubewait/kubewait/examples/quickstart/api/v1"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/test/envtest"
)

// The suite's control plane plays the user's own cluster.
func TestMain(m *testing.M) { testbed.Main(m, envtest.Options{}) }

func assertTimeline(t *testing.T, timeline string) {
	t.Helper()
	steps := []string{
		`CredentialsReady +False +Waiting`,
		`Creating the Secret`,
		`CredentialsReady +True +Met`,
		`DatabaseReady +False +Waiting .*attempt=1`,
		`DatabaseReady +False +Waiting .*attempt=2`,
		`DatabaseReady +False +Waiting .*attempt=3`,
		`DatabaseReady +True +Met`,
		`Healthy +False +Waiting`,
		`Healthy +True +Met`,
		`ThemeFound +False +Waiting`,
		`ThemeFound +False +TimedOut`,
		`lets the App proceed`,
	}
	assert.Regexp(t, regexp.MustCompile(strings.Join(steps, `(?s:.*)`)), timeline)
	assert.NotContains(t, timeline, "only-for-the-demo")
}

func TestRunsUnderItsGeneratedRole(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	require.NoError(t, quickstart.Run(t.Context(), &out, ""), out.String())
	assertTimeline(t, out.String())
}

func TestIgnoresAnAmbientCluster(t *testing.T) {
	t.Setenv("KUBECONFIG", testbed.Plane().Kubeconfig())
	t.Setenv("USE_EXISTING_CLUSTER", "true")
	var host string
	example := quickstart
	example.Play = func(_ context.Context, s *demo.Stage) error {
		host = s.Manager.GetConfig().Host
		return nil
	}
	var before, after corev1.NamespaceList
	require.NoError(t, testbed.Client().List(t.Context(), &before))

	require.NoError(t, example.Run(t.Context(), &strings.Builder{}, ""))

	assert.NotEqual(t, testbed.Config().Host, host)
	require.NoError(t, testbed.Client().List(t.Context(), &after))
	assert.Len(t, after.Items, len(before.Items))
}

func TestAForbiddenRequestFailsTheRun(t *testing.T) {
	t.Parallel()
	files := fstest.MapFS{}
	names, err := fs.Glob(manifests, "config/*.yaml")
	require.NoError(t, err)
	for _, name := range names {
		data, err := manifests.ReadFile(name)
		require.NoError(t, err)
		files[name] = &fstest.MapFile{Data: []byte(strings.ReplaceAll(string(data), "- events.k8s.io", "- other.example"))}
	}
	withoutEvents := quickstart
	withoutEvents.Manifests = files

	err = withoutEvents.Run(t.Context(), &strings.Builder{}, "")

	assert.ErrorContains(t, err, "forbidden to POST /apis/events.k8s.io")
}

func TestCleansUpOnTheUsersCluster(t *testing.T) {
	t.Parallel()
	for _, interrupt := range []bool{false, true} {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var namespace string
		example := quickstart
		example.Play = func(ctx context.Context, s *demo.Stage) error {
			namespace = s.Namespace
			if interrupt {
				go func() {
					defer cancel()
					_ = s.Await(ctx, &v1.App{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: "shop"}}, condition.Exists())
				}()
			}
			return play(ctx, s)
		}

		var out strings.Builder
		err := example.Run(ctx, &out, testbed.Plane().Kubeconfig())

		if interrupt {
			require.ErrorIs(t, err, context.Canceled)
		} else {
			require.NoError(t, err, out.String())
			assertTimeline(t, out.String())
		}
		var ns corev1.Namespace
		require.NoError(t, testbed.Client().Get(t.Context(), client.ObjectKey{Name: namespace}, &ns))
		assert.NotNil(t, ns.DeletionTimestamp)
		testbed.Eventually(t, func(c *assert.CollectT) {
			err := testbed.Client().Get(t.Context(), client.ObjectKey{Name: "apps.quickstart.kubewait.example"}, &apiextensionsv1.CustomResourceDefinition{})
			assert.True(c, apierrors.IsNotFound(err), "the CRD is still there: %v", err)
		})
	}
}

func TestABadKubeconfigIsAnErrorAndNoFallback(t *testing.T) {
	t.Setenv("KUBECONFIG", testbed.Plane().Kubeconfig())
	empty := filepath.Join(t.TempDir(), "empty")
	require.NoError(t, os.WriteFile(empty, nil, 0o600))
	for path, want := range map[string]string{empty: "has no current context", empty + ".missing": "no such file"} {
		assert.ErrorContains(t, quickstart.Run(t.Context(), &strings.Builder{}, path), want)
	}
}
