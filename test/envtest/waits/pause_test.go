package waits

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

var pausable = waitfor.WithPause(func(o client.Object) bool {
	return o.(*ownerv1.Owner).Spec.Suspend || o.GetAnnotations()["paused"] == "true"
})

// pauses has the patches that pause an owner and resume it.
var pauses = map[string][2]string{
	"spec":       {`{"spec":{"suspend":true}}`, `{"spec":{"suspend":null}}`},
	"annotation": {`{"metadata":{"annotations":{"paused":"true"}}}`, `{"metadata":{"annotations":null}}`},
}

func TestAPausedOwnerIsNotStuckAndKeepsItsTime(t *testing.T) {
	t.Parallel()
	for title, patches := range pauses {
		t.Run(title, func(t *testing.T) {
			s, clock := newSpace(t), clocktesting.NewFakeClock(time.Now())
			op := s.start(setup{
				wait:    onObject(s.configMap("subject"), condition.Exists(), waitfor.Wait{Timeout: time.Hour}),
				options: []waitfor.Option{pausable, waitfor.WithClock(clock)}, filtered: true,
			})
			owner := s.createOwner("a")
			since := progressOf(t, s.awaitReason("a", waitfor.ReasonWaiting)).Since
			clock.Step(10 * time.Minute)
			assert.EqualValues(t, 1, op.metric(t, "kubewait_waits_stuck"))

			s.patch(owner, "%s", patches[0])
			paused := s.awaitReason("a", waitfor.ReasonPaused)
			clock.Step(24 * time.Hour)
			op.settle()
			assert.Zero(t, op.metric(t, "kubewait_waits_stuck"))
			assert.Equal(t, paused, s.stored(t, "a", name))

			s.patch(owner, "%s", patches[1])
			assert.Equal(t, since.Add(24*time.Hour), progressOf(t, s.awaitReason("a", waitfor.ReasonWaiting)).Since)
			op.settle()
			clock.Step(51 * time.Minute)
			s.awaitReason("a", waitfor.ReasonTimedOut)
		})
	}
}

func TestAPauseEndsABlockingPoll(t *testing.T) {
	t.Parallel()
	for title, patches := range pauses {
		t.Run(title, func(t *testing.T) {
			s := newSpace(t)
			var svc service
			op := s.start(setup{
				wait:    always(waitfor.Wait{For: svc.subject(), Mode: waitfor.Poll(100 * time.Millisecond), Timeout: time.Hour}),
				options: []waitfor.Option{pausable}, filtered: true,
			})
			owner := s.createOwner("a")
			testbed.Eventually(t, func(c *assert.CollectT) { assert.Greater(c, len(svc.called()), 3) })
			s.patch(owner, "%s", patches[0])
			s.awaitReason("a", waitfor.ReasonPaused)
			calls := len(svc.called())
			op.settle()
			assert.Len(t, svc.called(), calls)
		})
	}
}
