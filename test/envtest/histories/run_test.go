package histories

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
)

// A run plays a history once, in a namespace of its own.
type run struct {
	history      history
	patience     time.Duration
	namespace    string
	namespaceUID types.UID
	log          testbed.Log
	outside      outside

	operator *operator
	// last is from when the workflow last settled.
	last snapshot
	// creations and rollouts count what has happened to each object so far.
	creations, rollouts map[objectID]int
	// states has an entry for each event and one for the end. It is empty where a restart may matter.
	states []string
	// mayDependOnRestarts is set from the first event after which a restart may rightly lead to another state.
	mayDependOnRestarts bool

	// The operator's goroutines use these too.
	event            atomic.Int64
	model            atomic.Pointer[model]
	removedJobs      atomic.Pointer[removedJobs]
	backupsMayFinish atomic.Bool
	// worker is held to keep the operator busy.
	worker sync.RWMutex
	// checkMayBeCutShort is set once a pass of this event was so slow that a deadline may have ended its requests.
	checkMayBeCutShort atomic.Bool
	// current is the event that is being played. It is nil if a pass may rightly not have noticed that yet.
	current, firstReady atomic.Pointer[playedEvent]
	fault               atomic.Pointer[fault]
	reportedMu          sync.Mutex
	reported            []dependent.Change
}

func newRun(h history, patience time.Duration) *run {
	r := &run{history: h, patience: patience, creations: map[objectID]int{}, rollouts: map[objectID]int{}}
	r.outside.steps = map[stepID]progress{}
	r.model.Store(new(newModel(h)))
	r.removedJobs.Store(&removedJobs{})
	return r
}

// settled returns the situation in which the workflow last settled.
func (r *run) settled() situation { return situation{*r.model.Load(), r.last} }

func (r *run) blankOwner() *App {
	return &App{ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: "app"}}
}

// play returns the first fault, or nil.
func (r *run) play(ctx context.Context) *fault {
	err := r.playAll(ctx)
	if err == nil {
		return nil
	}
	found, isFault := errors.AsType[*fault](err)
	if !isFault {
		found = broke(historyCanBePlayed, "%v", err)
	}
	return r.place(found)
}

func (r *run) playAll(ctx context.Context) error {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "history-"}}
	if err := testbed.Client().Create(ctx, namespace); err != nil {
		return err
	}
	r.namespace, r.namespaceUID = namespace.Name, namespace.UID
	if slices.Contains(r.history.objectKinds(), widgets) {
		// A CRD that stays costs only time, and goes with the control plane.
		defer func() { _ = r.uninstallWidgets(context.WithoutCancel(ctx)) }()
		if err := r.installWidgets(ctx); err != nil {
			return err
		}
	}
	if allOf(r.history.events).includes(startWebhook, editByWebhook) {
		resources := []string{string(configMaps), string(secrets), string(claims), string(deployments), string(jobs)}
		remove, err := testbed.InstallWebhook(ctx, r.namespace, resources, r.admit)
		if err != nil {
			return err
		}
		defer remove()
	}
	r.last.owner = r.blankOwner()
	if err := testbed.Client().Create(ctx, r.last.owner); err != nil {
		return err
	}
	defer r.stopOperator()
	for _, e := range r.history.events {
		if err := r.playEvent(ctx, e); err != nil {
			return err
		}
		r.event.Add(1)
	}
	return r.playEnding(ctx)
}

func (r *run) playEvent(ctx context.Context, e event) error {
	earlier := r.settled()
	m := earlier.after(e)
	r.mayDependOnRestarts = r.mayDependOnRestarts || mayDependOnRestarts(e, earlier, m)
	e.restart.down = e.restart.down || e.has(verb.isRelease) || e.includes(restoreOwner)
	isPlanned := earlier.isUndisturbed() && (e.has(verb.changesSpec) || e.has(verb.isRelease))
	var plan []dependent.Change
	if isPlanned {
		var err error
		plan, err = r.plan(ctx, m, e.restart.down)
		if err != nil {
			return err
		}
	}
	r.takeReported()
	r.checkMayBeCutShort.Store(false)
	if err := r.begin(ctx, e, m); err != nil {
		return err
	}
	check := func(w situation) *fault { return w.checkWhatIsKept(e, earlier.now) }
	if err := r.settle(ctx, check, situation.awaitedInLife); err != nil {
		return err
	}
	w := r.settled()
	if isPlanned && w.isUndisturbed() {
		if found := cmp.Or(r.checkPlan(plan, earlier.now, e.restart), w.checkRollouts(earlier)); found != nil {
			return found
		}
	}
	r.count(earlier.now)
	state := ""
	if w.isUndisturbed() && !r.mayDependOnRestarts {
		state = r.state()
	}
	r.states = append(r.states, state)
	return nil
}

// begin makes the event happen, which leads to m, and leaves an operator running.
func (r *run) begin(ctx context.Context, e event, m model) error {
	r.log.Logger().Info("EVENT", "number", r.event.Load(), "changes", fmt.Sprint(e.changes))
	if e.restart.down {
		r.stopOperator()
	}
	if r.operator != nil {
		r.operator.killAt(e.restart.killAtWrite)
	}
	earlier := r.settled()
	r.outside.noteEvent(e, earlier.model, m)
	r.removedJobs.Store(new(r.removedJobs.Load().afterEvent(earlier.model, m)))
	r.model.Store(&m)
	generation, err := r.writeSpec(ctx, m)
	if err != nil {
		return err
	}
	for _, c := range e.changes {
		if err := r.interfere(ctx, c); err != nil {
			return err
		}
	}
	if !e.has(verb.causesDrift) && !e.includes(restoreOwner) && !earlier.isTeardown() {
		r.current.Store(&playedEvent{m, generation})
		r.firstReady.Store(r.current.Load())
	}
	if r.operator == nil {
		return r.startOperator(e.restart.killAtWrite)
	}
	if needsWakeUp(e, earlier) {
		r.operator.wake()
	}
	if e.has(verb.changesInstallation) {
		time.Sleep(discoveryLag)
	}
	return nil
}

// needsWakeUp reports whether no watch and no timer tells of the event. Any other must wake the owner by itself.
func needsWakeUp(e event, earlier situation) bool {
	hasUnwatchedObjects := func(s step) bool { return s.kind.isObject() && s.isPaced() }
	if (e.has(verb.causesDrift) || e.includes(mend)) && slices.ContainsFunc(earlier.declared(), hasUnwatchedObjects) {
		return true
	}
	if !e.includes(mend) {
		return e.includes(failFunction, failIncludeWhen, holdChanges)
	}
	hasNoTimer := func(c change) bool {
		s := earlier.step(c.step)
		return c.verb == failIncludeWhen || c.verb == failFunction && (!s.isPaced() || s.has(timeoutProceed))
	}
	return earlier.isTeardown() || slices.ContainsFunc(slices.Collect(maps.Keys(earlier.failing)), hasNoTimer)
}

func (r *run) writeSpec(ctx context.Context, m model) (generation int64, err error) {
	owner := r.blankOwner()
	err = testbed.Client().Get(ctx, client.ObjectKeyFromObject(owner), owner)
	if err == nil && (!maps.Equal(owner.Spec.Data, m.spec.Data) || owner.Spec.Suspend != m.spec.Suspend) {
		unchanged := owner.DeepCopy()
		owner.Spec = *m.spec.DeepCopy()
		err = testbed.Client().Patch(ctx, owner, client.MergeFrom(unchanged))
	}
	return owner.Generation, client.IgnoreNotFound(err)
}
