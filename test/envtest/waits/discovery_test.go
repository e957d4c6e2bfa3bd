package waits

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/kube"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/waitfor"
)

// hidingGroup answers 404 for a group's discovery, as an API server does while it starts.
type hidingGroup struct {
	group string
	next  http.RoundTripper
}

func (h hidingGroup) RoundTrip(r *http.Request) (*http.Response, error) {
	if strings.HasPrefix(r.URL.Path, "/apis/"+h.group) {
		return &http.Response{StatusCode: http.StatusNotFound, Body: http.NoBody, Request: r}, nil
	}
	return h.next.RoundTrip(r)
}

func TestAKindIsNotInstalledOnlyOnProof(t *testing.T) {
	t.Parallel()
	check := func(t *testing.T, config *rest.Config, gvk runtimeschema.GroupVersionKind) error {
		config = rest.CopyConfig(config)
		if gvk.Group != "apps" {
			config.Wrap(func(next http.RoundTripper) http.RoundTripper { return hidingGroup{gvk.Group, next} })
		}
		c, err := cluster.New(config)
		require.NoError(t, err)
		return kube.New(c).CheckServed(t.Context(), gvk)
	}
	assertUnproven := func(t *testing.T, want bool, err error) {
		missing, ok := errors.AsType[*kube.NotInstalledError](err)
		require.True(t, ok, "%v", err)
		assert.Equal(t, want, missing.Unproven)
	}
	assertOrdinary := func(t *testing.T, err error) {
		require.ErrorContains(t, err, "at the moment")
		assert.False(t, meta.IsNoMatchError(err) || apierrors.IsNotFound(err))
	}

	t.Run("nothing defines it", func(t *testing.T) {
		assertUnproven(t, false, check(t, testbed.Config(), testbed.NewKind("Widget").GroupVersionKind))
	})
	t.Run("a built-in group lacks it", func(t *testing.T) {
		assertUnproven(t, false, check(t, testbed.NewUser(t).Config, runtimeschema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "Widget"}))
	})
	t.Run("its CRD exists, under a plural that cannot be guessed", func(t *testing.T) {
		kind := testbed.NewKind("Mouse")
		crd := kind.CRD()
		crd.Name, crd.Spec.Names.Plural = "mice."+kind.Group, "mice"
		testbed.InstallCRD(t, crd)
		assertOrdinary(t, check(t, testbed.Config(), kind.GroupVersionKind))
		assertUnproven(t, true, check(t, testbed.NewUser(t).Config, kind.GroupVersionKind))
	})
	t.Run("its aggregated API is down", func(t *testing.T) {
		kind := testbed.NewKind("Metric")
		service := testbed.Kind{GroupVersionKind: runtimeschema.GroupVersionKind{Group: "apiregistration.k8s.io", Version: "v1", Kind: "APIService"}}.Object("", "v1."+kind.Group)
		service.Object["spec"] = map[string]any{
			"group": kind.Group, "version": "v1", "groupPriorityMinimum": int64(1), "versionPriority": int64(1),
			"service": map[string]any{"namespace": "default", "name": "missing"},
		}
		require.NoError(t, testbed.Client().Create(t.Context(), service))
		defer func() { assert.NoError(t, testbed.Client().Delete(t.Context(), service)) }()
		assertOrdinary(t, check(t, testbed.Config(), kind.GroupVersionKind))
	})
}

func TestABareClientDoesNotTakeAVersionThatIsNotServedForDeletion(t *testing.T) {
	s, kind := newSpace(t), testbed.NewKind("Widget")
	testbed.InstallCRD(t, kind.CRD())
	s.create(kind.Object(s.ns, "subject"))
	owner := s.createOwner("a")
	newClient := func(t require.TestingT) client.Client {
		c, err := client.New(testbed.Config(), client.Options{Scheme: testbed.Scheme})
		require.NoError(t, err)
		return c
	}
	wait := func(c client.Client) waitfor.Outcome {
		return waitfor.NewForClient(c, "bare", waitfor.WithStore(waitfor.StoreMemory)).
			Until(t.Context(), owner, waitfor.Wait{Name: name, For: waitfor.Object(kind.Object(s.ns, "subject"), condition.Deleted())})
	}
	earlier := newClient(t)
	require.False(t, wait(earlier).Met())
	withdrawVersion(s, kind)
	wasMet := false
	for _, isNew := range []bool{false, true} {
		testbed.Eventually(t, func(c *assert.CollectT) {
			reader := earlier
			if isNew {
				reader = newClient(c)
			}
			out := wait(reader)
			wasMet = wasMet || out.Met()
			latest, _ := out.Condition(name)
			assert.Contains(c, latest.Message, "is not served")
		})
	}
	assert.False(t, wasMet)
	s.remove(kind.CRD())
	testbed.Eventually(t, func(c *assert.CollectT) { assert.True(c, wait(earlier).Met()) })
}
