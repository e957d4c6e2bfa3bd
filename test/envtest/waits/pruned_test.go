package waits

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

// In these tests the CRD prunes a condition's observedGeneration, and the owner's Go type does not
// show that. A generation predicate hides status writes, so no second reconcile mends the first.

// pruningOwner is one owner of such a CRD, and its operator.
type pruningOwner struct {
	space
	kind  testbed.Kind
	owner *unstructured.Unstructured
	clock *clocktesting.FakeClock
	use   usage
	typed bool
}

func newPruningOwner(t *testing.T, use usage, typed bool) pruningOwner {
	s, kind := newSpace(t), testbed.NewKind("Machine")
	crd := testbed.ShapeCRD(kind.Resource())
	crd.Name, crd.Spec.Group = strings.Replace(crd.Name, crd.Spec.Group, kind.Group, 1), kind.Group
	testbed.InstallCRD(t, crd)
	p := pruningOwner{space: s, kind: kind, owner: kind.Object(s.ns, "a"), clock: clocktesting.NewFakeClock(time.Now()), use: use, typed: typed}
	s.create(p.owner)
	return p
}

func (p pruningOwner) prepareOperator() *operator {
	with := p.use(p.space)
	with.filtered, with.options = true, append(with.options, waitfor.WithClock(p.clock))
	with.owner = p.kind.Object("", "")
	if p.typed {
		scheme := runtime.NewScheme()
		require.NoError(p.t, corev1.AddToScheme(scheme))
		scheme.AddKnownTypeWithName(p.kind.GroupVersionKind, &ownerv1.Owner{})
		scheme.AddKnownTypeWithName(p.kind.GroupVersion().WithKind(p.kind.Kind+"List"), &ownerv1.OwnerList{})
		metav1.AddToGroupVersion(scheme, p.kind.GroupVersion())
		with.owner, with.manager = &ownerv1.Owner{}, func(o *manager.Options) { o.Scheme = scheme }
	}
	return p.prepare(with)
}

// runOperator runs a new operator until it has nothing more to do, and returns when the wait began.
func (p pruningOwner) runOperator() time.Time {
	op := p.prepareOperator()
	op.Run()
	defer op.Stop()
	testbed.Eventually(p.t, func(c *assert.CollectT) { assert.NotEmpty(c, op.results("a")) })
	op.settle()
	message, _ := entryOf(p.t, p.owner, name)["message"].(string)
	return progressOf(p.t, metav1.Condition{Message: message}).Since
}

func TestFirstWriteToAPruningCRDSurvivesARestart(t *testing.T) {
	t.Parallel()
	for title, with := range map[string]struct {
		use   usage
		typed bool
	}{
		"a wait, unstructured":      {asWait, false},
		"a wait, typed":             {asWait, true},
		"a workflow, unstructured":  {asWorkflow, false},
		"a workflow, typed":         {asWorkflow, true},
		"StoreCaller, unstructured": {withStoreCaller, false},
		"StoreCaller, typed":        {withStoreCaller, true},
	} {
		t.Run(title, func(t *testing.T) {
			p := newPruningOwner(t, with.use, with.typed)
			since := p.runOperator()
			p.clock.Step(time.Minute)
			assert.Equal(t, since, p.runOperator(), "the wait goes on")

			p.patch(p.owner, `{"spec":{"value":"new"}}`)
			assert.WithinDuration(t, p.clock.Now(), p.runOperator(), time.Millisecond, "a new generation starts it afresh")
		})
	}
}
