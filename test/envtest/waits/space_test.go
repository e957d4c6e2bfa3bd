package waits

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

// name is the wait that most tests have.
const name = "SubjectReady"

// space is a parallel test's namespace, seen by the administrator.
type space struct {
	t  *testing.T
	ns string
}

func newSpace(t *testing.T) space {
	t.Parallel()
	return space{t, testbed.Namespace(t)}
}

func (s space) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.ns, Name: name}
}

func (s space) configMap(name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: s.meta(name)}
}

func (s space) secret(name string) *corev1.Secret { return &corev1.Secret{ObjectMeta: s.meta(name)} }

// createLabelled creates obj with the labels, which are given as "a=b,c=d".
func (s space) createLabelled(obj client.Object, set string) {
	s.t.Helper()
	parsed, err := labels.ConvertSelectorToLabelsMap(set)
	require.NoError(s.t, err)
	obj.SetLabels(parsed)
	s.create(obj)
}

// setReady sets the label that labelledReady looks at.
func (s space) setReady(obj client.Object, value string) {
	s.t.Helper()
	s.patch(obj, `{"metadata":{"labels":{"ready":%q}}}`, value)
}

func (s space) create(obj client.Object) {
	s.t.Helper()
	require.NoError(s.t, testbed.Client().Create(s.t.Context(), obj))
}

func (s space) createOwner(name string) *ownerv1.Owner {
	return testbed.CreateOwner(s.t, s.ns, name, ownerv1.OwnerSpec{})
}

func (s space) patch(obj client.Object, format string, args ...any) {
	s.t.Helper()
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))
	require.NoError(s.t, testbed.Client().Patch(s.t.Context(), obj, patch))
}

func (s space) remove(obj client.Object) {
	s.t.Helper()
	require.NoError(s.t, testbed.Client().Delete(s.t.Context(), obj))
}

// touch causes an event that has nothing to do with the owner's waits.
func (s space) touch(owner *ownerv1.Owner) {
	s.t.Helper()
	require.NoError(s.t, testbed.Client().Patch(s.t.Context(), owner, touching()))
}

func touching() client.Patch {
	body := fmt.Appendf(nil, `{"metadata":{"annotations":{"touched":"%d"}}}`, time.Now().UnixNano())
	return client.RawPatch(types.MergePatchType, body)
}

func (s space) owner(t assert.TestingT, name string) *ownerv1.Owner {
	owner := &ownerv1.Owner{}
	// Reconcilers call this too, and they run on after the test's context has ended.
	assert.NoError(t, testbed.Client().Get(context.Background(), client.ObjectKey{Namespace: s.ns, Name: name}, owner))
	return owner
}

// stored returns a condition as the API server has it, or the zero one.
func (s space) stored(t assert.TestingT, owner, name string) metav1.Condition {
	if c := meta.FindStatusCondition(s.owner(t, owner).Status.Conditions, name); c != nil {
		return *c
	}
	return metav1.Condition{}
}

// awaitReason returns the owner's usual condition once it has the reason.
func (s space) awaitReason(owner, reason string) (found metav1.Condition) {
	s.t.Helper()
	testbed.Eventually(s.t, func(c *assert.CollectT) {
		found = s.stored(c, owner, name)
		assert.Equal(c, reason, found.Reason, found.Message)
	})
	return found
}

// awaitProgress returns the progress of owner a's usual wait once ok accepts it.
func (s space) awaitProgress(ok func(reschedule.Progress) bool) (p reschedule.Progress) {
	s.t.Helper()
	testbed.Eventually(s.t, func(c *assert.CollectT) {
		stored, has := s.stored(c, "a", name), false
		p, has = reschedule.ProgressOf(stored)
		assert.True(c, has && ok(p), stored.Message)
	})
	return p
}

// recordWait returns a function that gives each form in which owner a's usual wait has been stored since.
func (s space) recordWait() func() []metav1.Condition {
	history := testbed.RecordHistory[*ownerv1.Owner](s.t, &ownerv1.OwnerList{}, s.ns)
	return func() (forms []metav1.Condition) {
		s.t.Helper()
		for _, version := range history.UpTo(s.owner(s.t, "a")) {
			stored := meta.FindStatusCondition(version.Status.Conditions, name)
			if stored != nil {
				forms = append(forms, *stored)
			}
		}
		return forms
	}
}

// reasonsOf lists the reasons that a wait has gone through.
func reasonsOf(forms []metav1.Condition) (reasons []string) {
	for _, form := range forms {
		reasons = append(reasons, form.Reason)
	}
	return slices.Compact(reasons)
}

// awaitChange returns owner a's usual condition once it is no longer stored as before.
func (s space) awaitChange(before metav1.Condition) (after metav1.Condition) {
	s.t.Helper()
	testbed.Eventually(s.t, func(c *assert.CollectT) {
		after = s.stored(c, "a", name)
		assert.NotEqual(c, before, after)
	})
	return after
}

func progressOf(t require.TestingT, c metav1.Condition) reschedule.Progress {
	p, ok := reschedule.ProgressOf(c)
	require.True(t, ok, c.Message)
	return p
}

// service is something outside the cluster. It is pending until told otherwise.
type service struct {
	mu    sync.Mutex
	state condition.State
	calls []time.Time
}

func (s *service) set(state condition.State) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state = state
}

func (s *service) called() []time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.calls)
}

func (s *service) subject() waitfor.Subject {
	return waitfor.Probe("service", func(context.Context) (condition.Verdict, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.calls = append(s.calls, time.Now())
		if s.state == condition.Unknown {
			s.state = condition.Pending
		}
		return condition.Verdict{State: s.state}, nil
	})
}

// always is a setup's wait that is the same for every owner. It takes the usual name.
func always(w waitfor.Wait) func(*ownerv1.Owner) waitfor.Wait {
	w.Name = name
	return func(*ownerv1.Owner) waitfor.Wait { return w }
}

// on is a setup's wait for a subject that is made afresh in every reconcile.
func on(subject func() waitfor.Subject, w waitfor.Wait) func(*ownerv1.Owner) waitfor.Wait {
	return func(*ownerv1.Owner) waitfor.Wait {
		w := w
		w.Name, w.For = name, subject()
		return w
	}
}

// onObject waits for a fresh copy of obj in every reconcile.
func onObject(obj client.Object, c condition.Condition, w waitfor.Wait) func(*ownerv1.Owner) waitfor.Wait {
	obj = obj.DeepCopyObject().(client.Object)
	return on(func() waitfor.Subject { return waitfor.Object(obj.DeepCopyObject().(client.Object), c) }, w)
}

func anyProgress(reschedule.Progress) bool { return true }

func attempts(n int) func(reschedule.Progress) bool {
	return func(p reschedule.Progress) bool { return p.Attempt >= n }
}
