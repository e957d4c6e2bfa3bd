package fleet

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/test/envtest"
)

func TestMain(m *testing.M) { testbed.Main(m, envtest.Options{}) }

var controllers atomic.Int64

// controllerName keeps the metrics of parallel tests apart.
func controllerName() string { return fmt.Sprint("fleet-", controllers.Add(1)) }

// metric sums a controller's series of one counter or gauge.
func metric(t assert.TestingT, name, controller string) (sum float64) {
	families, err := metrics.Registry.Gather()
	assert.NoError(t, err)
	found := false
	for _, family := range families {
		for _, m := range family.GetMetric() {
			for _, label := range m.GetLabel() {
				if family.GetName() == name && label.GetName() == "controller" && label.GetValue() == controller {
					sum, found = sum+m.GetGauge().GetValue()+m.GetCounter().GetValue(), true
				}
			}
		}
	}
	assert.True(t, found, "no series %s for %s", name, controller)
	return sum
}

// shard limits a manager's cache to the owners with that label.
func shard(name string) func(*manager.Options) {
	return func(o *manager.Options) {
		o.Cache.ByObject = map[client.Object]cache.ByObject{
			&ownerv1.Owner{}: {Label: labels.SelectorFromSet(labels.Set{"shard": name})},
		}
	}
}

// space is a test's namespace, seen by the administrator.
type space struct {
	t  *testing.T
	ns string
}

func newSpace(t *testing.T) space { return space{t, testbed.Namespace(t)} }

func (s space) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.ns, Name: name}
}

func (s space) create(name, shard string, spec ownerv1.OwnerSpec) *ownerv1.Owner {
	owner := &ownerv1.Owner{ObjectMeta: s.meta(name), Spec: spec}
	owner.Labels = map[string]string{"shard": shard}
	require.NoError(s.t, testbed.Client().Create(s.t.Context(), owner))
	return owner
}

func (s space) patch(name, mergePatch string) {
	require.NoError(s.t, testbed.Client().Patch(s.t.Context(), &ownerv1.Owner{ObjectMeta: s.meta(name)},
		client.RawPatch(types.MergePatchType, []byte(mergePatch))))
}

func (s space) label(name, key, value string) {
	s.patch(name, fmt.Sprintf(`{"metadata":{"labels":{%q:%q}}}`, key, value))
}

func (s space) remove(name string) {
	require.NoError(s.t, testbed.Client().Delete(s.t.Context(), &ownerv1.Owner{ObjectMeta: s.meta(name)}))
}

func (s space) owner(t assert.TestingT, name string) *ownerv1.Owner {
	owner := &ownerv1.Owner{}
	assert.NoError(t, testbed.Client().Get(s.t.Context(), client.ObjectKey{Namespace: s.ns, Name: name}, owner))
	return owner
}

func (s space) owners(t assert.TestingT) []ownerv1.Owner {
	var list ownerv1.OwnerList
	assert.NoError(t, testbed.Client().List(s.t.Context(), &list, client.InNamespace(s.ns)))
	return list.Items
}

func conditionOf(owner *ownerv1.Owner, name string) metav1.Condition {
	if c := meta.FindStatusCondition(owner.Status.Conditions, name); c != nil {
		return *c
	}
	return metav1.Condition{}
}

// awaitReason returns the owner's condition once it has that reason.
func (s space) awaitReason(owner, name, reason string) (found metav1.Condition) {
	s.t.Helper()
	testbed.Eventually(s.t, func(c *assert.CollectT) {
		found = conditionOf(s.owner(c, owner), name)
		assert.Equal(c, reason, found.Reason, "%s of %s", name, owner)
	})
	return found
}
