package waits

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

// To the operator, a restore from a snapshot is a write that was confirmed, with a version
// that the API server then turns out not to have.
func TestAnOwnerCarriesOnAfterItsLastWriteIsUndone(t *testing.T) {
	s := newSpace(t)
	svc := service{state: condition.Met}
	owner := s.createOwner("a")
	op := s.prepare(setup{wait: always(waitfor.Wait{For: svc.subject()})})
	op.Requests.Intercept(statusPatch, testbed.Times(1, func(context.Context, testbed.Request, testbed.Send) (*http.Response, error) {
		lost := owner.DeepCopy()
		lost.SetGroupVersionKind(ownerv1.GroupVersion.WithKind("Owner"))
		lost.ResourceVersion = "999999999999"
		lost.Status.Conditions = append(lost.Status.Conditions, theirs(name))
		lost.Status.Conditions[0].Reason, lost.Status.Conditions[0].Message = waitfor.ReasonMet, "service: Met"
		return answer(http.StatusOK, lost)
	}))
	op.Run()
	testbed.Eventually(t, func(c *assert.CollectT) { assert.NotEmpty(c, op.results("a")) })
	assert.NoError(t, op.results("a")[0].err)
	s.touch(owner)
	s.awaitReason("a", waitfor.ReasonMet)
}

func TestAWaitRecoversFromAnOutageThatOutlastsItsTimeout(t *testing.T) {
	s, clock := newSpace(t), clocktesting.NewFakeClock(time.Now())
	var isUp atomic.Bool
	cloud := waitfor.Probe("cloud", func(context.Context) (condition.Verdict, error) {
		if !isUp.Load() {
			return condition.Verdict{}, errors.New("connection refused")
		}
		return condition.Verdict{State: condition.Met}, nil
	})
	mode := waitfor.Reschedule(reschedule.Exponential(time.Minute, 10*time.Minute))
	op := s.start(setup{options: []waitfor.Option{waitfor.WithClock(clock)}, wait: always(waitfor.Wait{For: cloud, Mode: mode, Timeout: time.Hour})})
	s.createOwner("a")
	s.awaitReason("a", waitfor.ReasonCheckFailed)
	clock.Step(2 * time.Hour)
	s.awaitReason("a", waitfor.ReasonTimedOut)
	op.settle()
	clock.Step(11 * time.Minute)
	op.settle()

	isUp.Store(true)
	clock.Step(11 * time.Minute)
	s.awaitReason("a", waitfor.ReasonMet)
}

func TestAWarmStandbySpreadsOverdueAttemptsWhenItTakesOver(t *testing.T) {
	s := newSpace(t)
	const owners = 10
	var svc service
	start := func(clock *clocktesting.FakeClock) *operator {
		op := s.prepare(setup{
			options:    []waitfor.Option{waitfor.WithClock(clock)},
			controller: controller.Options{EnableWarmup: new(true)},
			manager: func(o *manager.Options) {
				o.LeaderElection, o.LeaderElectionReleaseOnCancel, o.LeaderElectionNamespace, o.LeaderElectionID = true, true, s.ns, "leader"
				o.RetryPeriod = new(200 * time.Millisecond)
			},
			wait: always(waitfor.Wait{For: svc.subject(), Mode: waitfor.Reschedule(reschedule.Backoff{Initial: time.Hour, Jitter: 1}), Timeout: 99 * time.Hour}),
		})
		op.Run()
		return op
	}
	leader := start(clocktesting.NewFakeClock(time.Now()))
	for i := range owners {
		s.awaitReason(s.createOwner(fmt.Sprint("o", i)).Name, waitfor.ReasonWaiting)
	}
	clock := clocktesting.NewFakeClock(time.Now())
	standby := start(clock)
	testbed.Eventually(t, func(c *assert.CollectT) {
		assert.Positive(c, standby.Requests.Count(testbed.Match{Verb: "watch", Resource: "owners"}), "its sources have started")
	})
	clock.Step(3 * time.Hour)
	leader.Stop()
	testbed.Eventually(t, func(c *assert.CollectT) {
		for i := range owners {
			assert.NotEmpty(c, standby.results(fmt.Sprint("o", i)))
		}
	})
	assert.Len(t, svc.called(), owners, "no overdue attempt is made at once")
	clock.Step(time.Hour + time.Second)
	testbed.Eventually(t, func(c *assert.CollectT) { assert.Len(c, svc.called(), 2*owners) })
}
