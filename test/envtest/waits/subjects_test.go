package waits

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

func TestTimeWakesItsOwnerOnceEvenIfTheResultIsDropped(t *testing.T) {
	t.Parallel()
	for _, mode := range []waitfor.Mode{waitfor.Await(), waitfor.Reschedule(reschedule.Every(100 * time.Millisecond)), waitfor.Poll(100 * time.Millisecond)} {
		t.Run(mode.String(), func(t *testing.T) {
			s := newSpace(t)
			var at time.Time
			op := s.start(setup{filtered: true, options: []waitfor.Option{waitfor.WithPollBudget(0)},
				reconcile: func(ctx context.Context, w *waitfor.Waiter, o *ownerv1.Owner) (reconcile.Result, error) {
					if at.IsZero() {
						at = time.Now().Add(5 * time.Second)
					}
					if w.Until(ctx, o, waitfor.Wait{Name: name, For: waitfor.Time(at), Mode: mode, Timeout: time.Hour}).Met() {
						assert.False(t, time.Now().Before(at))
					}
					return reconcile.Result{}, nil
				}})
			s.createOwner("a")
			s.awaitReason("a", waitfor.ReasonMet)
			op.settle()
			assert.Len(t, op.results("a"), 2)
		})
	}
}

func TestAnyWatchesEveryMemberAndSaysWhichIsMet(t *testing.T) {
	s := newSpace(t)
	clock := clocktesting.NewFakeClock(time.Now())
	tomorrow := clock.Now().Add(24 * time.Hour)
	op := s.start(setup{filtered: true, options: []waitfor.Option{waitfor.WithClock(clock)}, wait: on(func() waitfor.Subject {
		return waitfor.Any(waitfor.Object(s.secret("token"), condition.Exists()), waitfor.Object(s.configMap("approval"), condition.Exists()), waitfor.Time(tomorrow))
	}, waitfor.Wait{})})
	s.createOwner("a")
	s.awaitReason("a", waitfor.ReasonWaiting)
	op.settle()
	s.create(s.configMap("approval"))
	assert.Equal(t, "ConfigMap "+s.ns+"/approval: exists", s.awaitReason("a", waitfor.ReasonMet).Message)
	s.remove(s.configMap("approval"))
	s.awaitReason("a", waitfor.ReasonWaiting)
	op.settle()
	clock.Step(25 * time.Hour)
	assert.Contains(t, s.awaitReason("a", waitfor.ReasonMet).Message, "it is past")
}

func TestQuorumFollowsItsMembers(t *testing.T) {
	t.Parallel()
	member := condition.Func("up", func(cm *corev1.ConfigMap) condition.Verdict {
		if cm.Labels["ready"] == "never" {
			return condition.Verdict{State: condition.Failed}
		}
		return labelledReady.Evaluate(cm)
	})
	for _, verdictOnly := range []bool{false, true} {
		t.Run(fmt.Sprint("VerdictOnly ", verdictOnly), func(t *testing.T) {
			s := newSpace(t)
			for _, name := range []string{"x", "y", "z"} {
				s.create(s.configMap(name))
			}
			op := s.start(setup{filtered: true, wait: on(func() waitfor.Subject {
				return waitfor.Quorum(&corev1.ConfigMapList{}, 2, member, client.InNamespace(s.ns))
			}, waitfor.Wait{VerdictOnly: verdictOnly, OnTimeout: waitfor.GiveUp()})})
			s.createOwner("a")
			for _, step := range [][3]string{
				{"x", "never", waitfor.ReasonWaiting}, {"y", "yes", waitfor.ReasonWaiting}, {"z", "yes", waitfor.ReasonMet},
				{"y", "never", waitfor.ReasonFailed}, {"x", "no", waitfor.ReasonWaiting}, {"x", "yes", waitfor.ReasonMet},
			} {
				s.setReady(s.configMap(step[0]), step[1])
				s.awaitReason("a", step[2])
			}
			op.settle()
			assert.Equal(t, waitfor.ReasonMet, s.stored(t, "a", name).Reason)
		})
	}
}

func TestABreakThatOnlyAnEventShowedStartsStableForAgain(t *testing.T) {
	t.Parallel()
	one := func(s space) waitfor.Subject { return waitfor.Object(s.configMap("subject"), labelledReady) }
	all := func(s space) waitfor.Subject {
		return waitfor.Objects(&corev1.ConfigMapList{}, 1, labelledReady, client.InNamespace(s.ns))
	}
	withoutCache := []waitfor.Option{waitfor.WithoutCache(&corev1.ConfigMap{})}
	cachingNothing := func(o *manager.Options) {
		o.Cache.ByObject = map[client.Object]cache.ByObject{&corev1.ConfigMap{}: {Label: labels.SelectorFromSet(labels.Set{"cached": "yes"})}}
	}
	for title, tc := range map[string]struct {
		subject func(space) waitfor.Subject
		options []waitfor.Option
		manager func(*manager.Options)
	}{
		"one object":                {subject: one},
		"without cache":             {subject: one, options: withoutCache},
		"outside the cache":         {subject: one, manager: cachingNothing},
		"a selection":               {subject: all},
		"a selection without cache": {subject: all, options: withoutCache},
	} {
		t.Run(title, func(t *testing.T) {
			s := newSpace(t)
			s.createLabelled(s.configMap("subject"), "ready=yes")
			clock, gate := clocktesting.NewFakeClock(time.Now()), make(chan struct{}, 1)
			op := s.start(setup{options: append(slices.Clone(tc.options), waitfor.WithClock(clock)), manager: tc.manager,
				reconcile: func(ctx context.Context, w *waitfor.Waiter, o *ownerv1.Owner) (reconcile.Result, error) {
					gate <- struct{}{}
					defer func() { <-gate }()
					return w.Until(ctx, o, waitfor.Wait{Name: name, For: tc.subject(s), StableFor: time.Minute}).Result()
				}})
			s.createOwner("a")
			s.awaitReason("a", waitfor.ReasonWaiting)
			op.settle()
			before := s.stored(t, "a", name)
			clock.Step(40 * time.Second)

			gate <- struct{}{} // No check sees the subject unmet.
			s.setReady(s.configMap("subject"), "no")
			s.setReady(s.configMap("subject"), "yes")
			time.Sleep(5 * time.Second) // What nobody needs is let go of sooner than this.
			<-gate
			s.awaitChange(before)
			clock.Step(40 * time.Second)
			op.settle()
			assert.Equal(t, waitfor.ReasonWaiting, s.stored(t, "a", name).Reason)
			clock.Step(21 * time.Second)
			s.awaitReason("a", waitfor.ReasonMet)
		})
	}
}
