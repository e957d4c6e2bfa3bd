package faults

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

const (
	waitName = "Subject"
	// subjectLabel has the name of the subject's owner.
	subjectLabel = "subject-of"

	interval = 250 * time.Millisecond
	soon     = 1500 * time.Millisecond
	// never is for the modes that need a Timeout. No deadline may rescue a lost wake-up.
	never = time.Hour
)

type subjectKind int

const (
	anObject subjectKind = iota
	aList
	noObject
	noList
	aProbe
	// aQuorum is one of all the subjects in the namespace.
	aQuorum
	// anObjectOrALateTime and anObjectAndATime put Time in Any and in All.
	anObjectOrALateTime
	anObjectAndATime
)

// A role is what one owner waits for, and how.
type role struct {
	name    string
	subject subjectKind
	// every is zero for Await.
	every    time.Duration
	polls    bool
	attempts int
	timeout  time.Duration
	policy   waitfor.Policy
	// endless has a Timeout of Forever.
	endless   bool
	stableFor time.Duration
	// once has a Key too, so that it outlasts a new generation.
	once bool
	// ownCondition judges with a condition of the test's, which can be slow or panic.
	ownCondition bool
	// careless drops the outcome's RequeueAfter.
	careless bool
	// workflow has the wait as a step of the workflow.
	workflow bool
}

var (
	awaitObject = role{name: "await-object"}
	awaitList   = role{name: "await-list", subject: aList}
	awaitProbe  = role{name: "await-probe", subject: aProbe}
	rescheduled = role{name: "reschedule-object", every: interval, timeout: never, careless: true}
	polled      = role{name: "poll-object", every: interval, polls: true, timeout: never}
	expiring    = role{name: "await-deadline", timeout: soon, careless: true}
	counted     = role{name: "reschedule-attempts", subject: aProbe, every: interval, attempts: 4}
	stable      = role{name: "await-stable", stableFor: 3 * interval}
	metOnce     = role{name: "await-once", once: true}
	awaitOwn    = role{name: "await-own-condition", ownCondition: true}
	awaitQuorum = role{name: "await-quorum", subject: aQuorum}
	awaitAny    = role{name: "await-any", subject: anObjectOrALateTime}
	inWorkflow  = role{name: "workflow", workflow: true}

	waitRoles = []role{
		awaitObject, awaitList, awaitProbe, rescheduled, polled, expiring, counted, stable, metOnce, awaitOwn, awaitQuorum, awaitAny,
		{name: "await-deletion", subject: noObject},
		{name: "await-none-left", subject: noList},
		{name: "reschedule-probe", subject: aProbe, every: interval, timeout: never},
		{name: "await-list-proceed", subject: aList, timeout: soon, policy: waitfor.Proceed()},
		{name: "reschedule-deadline", every: interval, timeout: soon, policy: waitfor.GiveUp()},
		{name: "await-time", subject: anObjectAndATime, careless: true},
		{name: "reschedule-endless", subject: aProbe, every: interval, endless: true},
		{name: "poll-deadline", subject: aProbe, every: interval, polls: true, timeout: soon},
	}
	workflowRoles = []role{inWorkflow, {name: "second-workflow", workflow: true}}
	allRoles      = slices.Concat(waitRoles, workflowRoles)
)

// runsOut reports whether the wait is meant to time out.
func (r role) runsOut() bool { return r.attempts > 0 || r.timeout > 0 && r.timeout < never }

func (r role) awaitsAbsence() bool { return r.subject == noObject || r.subject == noList }

func (r role) mode() waitfor.Mode {
	switch {
	case r.polls:
		return waitfor.Poll(r.every)
	case r.every > 0:
		return waitfor.Reschedule(reschedule.Backoff{Initial: r.every, Max: r.every, MaxAttempts: r.attempts})
	}
	return waitfor.Await()
}

// waitOf describes the wait of an owner that has no workflow.
func (w *world) waitOf(owner *ownerv1.Owner) waitfor.Wait {
	a := w.actorOf(owner)
	wait := waitfor.Wait{
		Name: waitName, For: w.subjectOf(owner), Mode: a.mode(), Timeout: a.timeout, OnTimeout: a.policy,
		StableFor: a.stableFor, Once: a.once, VerdictOnly: w.verdictOnly && a.every == 0 && a.subject != aProbe,
	}
	if a.endless {
		wait.Timeout = waitfor.Forever
	}
	if a.once {
		wait.Key = "bootstrap"
	}
	return wait
}

// subjectOf is ready for one UID, so an owner cannot be met by what met its predecessor.
func (w *world) subjectOf(owner *ownerv1.Owner) waitfor.Subject {
	a := w.actorOf(owner)
	object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: owner.Namespace, Name: owner.Name}}
	selection := []client.ListOption{client.InNamespace(owner.Namespace), client.MatchingLabels{subjectLabel: owner.Name}}
	ready := condition.Field("{.data.readyFor}", string(owner.UID))
	if a.ownCondition {
		ready = spoilableCondition{ready, w}
	}
	switch a.subject {
	case aQuorum:
		return waitfor.Quorum(&corev1.ConfigMapList{}, 1, ready, client.InNamespace(owner.Namespace))
	case anObjectOrALateTime:
		return waitfor.Any(waitfor.Object(object, ready), waitfor.Time(a.born.Add(never)))
	case anObjectAndATime:
		return waitfor.All(waitfor.Object(object, ready), waitfor.Time(a.born.Add(soon)))
	case anObject:
		return waitfor.Object(object, ready)
	case aList:
		return waitfor.Objects(&corev1.ConfigMapList{}, 1, ready, selection...)
	case noObject:
		return waitfor.Object(object, condition.Deleted())
	case noList:
		return waitfor.Objects(&corev1.ConfigMapList{}, 0, condition.Deleted(), selection...)
	}
	return waitfor.Probe("probe", func(ctx context.Context) (condition.Verdict, error) {
		err := w.misbehave(ctx)
		return verdict(a.released.Load()), err
	})
}

// spoilableCondition calls world.inConditions before each verdict.
type spoilableCondition struct {
	condition.Condition
	world *world
}

func (c spoilableCondition) Evaluate(obj client.Object) condition.Verdict {
	if f := c.world.inConditions.Load(); f != nil {
		(*f)()
	}
	return c.Condition.Evaluate(obj)
}

func (w *world) spoilProbes(f func(context.Context) error) { w.inProbes.Store(&f) }

func (w *world) mendProbes() { w.inProbes.Store(nil) }

// misbehave starts every Probe and every call to the cloud.
func (w *world) misbehave(ctx context.Context) error {
	if f := w.inProbes.Load(); f != nil {
		return (*f)(ctx)
	}
	return nil
}

func verdict(met bool) condition.Verdict {
	if met {
		return condition.Verdict{State: condition.Met}
	}
	return condition.Verdict{State: condition.Pending}
}
