package waits

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

func TestAwaitCostsOneWriteForEachTransition(t *testing.T) {
	t.Parallel()
	for title, form := range awaitedForms() {
		t.Run(title, func(t *testing.T) {
			op := form.followChanges(newSpace(t), func(*operator) {})
			assert.LessOrEqual(t, op.writes(), 6, "one as it begins, and five transitions")
		})
	}
}

func TestAPassCostsOneWrite(t *testing.T) {
	newSpace(t).runFullPass().Requests.AssertAtMost(t, 1, statusPatch)
}

func TestRescheduleCostsOneWriteForEachAttempt(t *testing.T) {
	s := newSpace(t)
	mode := waitfor.Reschedule(reschedule.Backoff{Initial: 100 * time.Millisecond, MaxAttempts: 5})
	wait := waitfor.Wait{For: new(service).subject(), Mode: mode, OnTimeout: waitfor.GiveUp()}
	op := s.start(setup{wait: always(wait)})
	s.createOwner("a")
	s.awaitReason("a", waitfor.ReasonTimedOut)
	op.settle()
	assert.LessOrEqual(t, op.writes(), 5)
}

func TestAnOwnersEventCostsAWriteOnlyIfItChangesTheWait(t *testing.T) {
	s := newSpace(t)
	op := s.start(setup{options: []waitfor.Option{pausable}, wait: func(o *ownerv1.Owner) waitfor.Wait {
		subject := new(service).subject()
		return waitfor.Wait{Name: name, For: subject, Mode: hourly, Timeout: 9 * time.Hour, Key: o.Labels["key"]}
	}})
	owner := s.createOwner("a")
	stored := s.awaitReason("a", waitfor.ReasonWaiting)
	const newKey, newSpec = `{"metadata":{"labels":{"key":"new"}}}`, `{"spec":{"value":"new"}}`
	for i, change := range []string{newKey, newSpec, pauses["spec"][0]} {
		s.patch(owner, "%s", change)
		stored = s.awaitChange(stored)
		for range 3 {
			before := len(op.results("a"))
			s.touch(owner)
			testbed.Eventually(t, func(c *assert.CollectT) { assert.Greater(c, len(op.results("a")), before) })
		}
		op.settle()
		assert.LessOrEqual(t, op.writes(), 2+i, "one as it begins, and one for each change up to %s", change)
	}
}

func TestAPollCostsOneWriteBeforeItBlocksAndOneAfter(t *testing.T) {
	s := newSpace(t)
	var svc service
	wait := waitfor.Wait{For: svc.subject(), Mode: waitfor.Poll(50 * time.Millisecond), Timeout: time.Hour}
	op := s.start(setup{wait: always(wait)})
	s.createOwner("a")
	testbed.Eventually(t, func(c *assert.CollectT) { assert.Greater(c, len(svc.called()), 20) })
	svc.set(condition.Met)
	s.awaitReason("a", waitfor.ReasonMet)
	op.settle()
	assert.LessOrEqual(t, op.writes(), 2)
}

func TestADeadlineThatPassedWhileTheOperatorWasDownCostsOneWrite(t *testing.T) {
	s, clock := newSpace(t), clocktesting.NewFakeClock(time.Now())
	with := setup{
		options: []waitfor.Option{waitfor.WithClock(clock)},
		wait:    always(waitfor.Wait{For: new(service).subject(), Mode: hourly, Timeout: 9 * time.Hour}),
	}
	first := s.start(with)
	s.createOwner("a")
	s.awaitReason("a", waitfor.ReasonWaiting)
	first.Stop()
	clock.Step(10 * time.Hour)

	op := s.start(with)
	s.awaitReason("a", waitfor.ReasonTimedOut)
	op.settle()
	assert.LessOrEqual(t, op.writes(), 1)
}

func TestARivalsWriteCostsOneRetry(t *testing.T) {
	s := newSpace(t)
	op := s.prepare(setup{wait: always(waitfor.Wait{For: (&service{state: condition.Met}).subject()})})
	op.Requests.Intercept(statusPatch, testbed.Times(1, s.addForeignConditionFirst))
	op.Run()
	s.createOwner("a")
	s.awaitReason("a", waitfor.ReasonMet)
	op.settle()
	op.Requests.AssertAtMost(t, 1, testbed.Match{Subresource: "status", Code: http.StatusConflict})
	assert.LessOrEqual(t, op.writes(), 1)
}

func TestAnAwkwardMessageCostsOneWrite(t *testing.T) {
	s := newSpace(t)
	op := s.start(setup{wait: awkwardWait})
	for owner := range awkwardMessages {
		s.createOwner(owner)
		s.awaitReason(owner, waitfor.ReasonWaiting)
	}
	op.settle()
	assert.LessOrEqual(t, op.writes(), len(awkwardMessages))
}

func TestAnUnstructuredOwnerCostsOneWrite(t *testing.T) {
	s, kind := newSpace(t), testbed.NewKind("Widget")
	kind.Status = true
	testbed.InstallCRD(t, kind.CRD())
	with := asWait(s)
	with.owner = kind.Object("", "")
	op, owner := s.start(with), kind.Object(s.ns, "a")
	s.create(owner)
	testbed.Eventually(t, func(c *assert.CollectT) { assert.NotNil(c, entryOf(c, owner, name)) })
	op.settle()
	assert.LessOrEqual(t, op.writes(), 1)
}

func TestAStaleOwnerCostsNoWrite(t *testing.T) {
	s, clock := newSpace(t), clocktesting.NewFakeClock(time.Now())
	op := s.prepare(setup{
		options: []waitfor.Option{waitfor.WithClock(clock)},
		wait:    always(waitfor.Wait{For: new(service).subject(), Timeout: time.Hour}),
	})
	holdOwners := func(_ context.Context, _ testbed.Request, send testbed.Send) (*http.Response, error) {
		op.Requests.HoldWatches(testbed.Match{Resource: "owners"})
		return send()
	}
	op.Requests.Intercept(statusPatch, testbed.Times(1, holdOwners))
	op.Run()
	owner := s.createOwner("a")
	s.awaitReason("a", waitfor.ReasonWaiting)
	clock.Step(2 * time.Hour)
	testbed.Eventually(t, func(c *assert.CollectT) {
		op.waiter.Notify(client.ObjectKeyFromObject(owner), 0)
		assert.Greater(c, len(op.results("a")), 3)
	})
	op.Requests.AssertAtMost(t, 1, statusPatch)
}
