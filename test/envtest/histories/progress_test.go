package histories

import (
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kubewait/kubewait/dependent"
)

// progress is what a run has seen of one step. It outlasts the operator's restarts.
type progress struct {
	// resource is that of an External step, or "".
	resource types.UID
	// runs counts how often the function of a Do step has done its work.
	runs int

	// state is that of the last pass that came to the step.
	state dependent.StepState
	// metFor is the key under which the step was last met, or "". A step that skips checks may still be ready for it.
	metFor string
	// staysReady is set if it must still be: the workflow has settled with it ready, and nothing has started it afresh.
	staysReady bool

	// metSince is when its function began to report Met without a break.
	metSince time.Time
	// earliestStart is the earliest time from which its deadline can count.
	earliestStart time.Time
	wasReleased   bool
	// lastAttempt names the function and the generation of the last call, if that was not met.
	lastAttempt   string
	lastAttemptAt time.Time

	// mayChange is the object whose change BeforeEachChange has last allowed during this event.
	mayChange objectID

	// hasEnded is set once Delete or the backup has reported Met in teardown, and endIsSaved once that has settled.
	hasEnded, endIsSaved bool
}

// outside has each step's progress, for the run and the operator's goroutines.
type outside struct {
	mu    sync.Mutex
	steps map[stepID]progress
}

func (o *outside) get(id stepID) progress { return o.all()[id] }

func (o *outside) all() map[stepID]progress {
	o.mu.Lock()
	defer o.mu.Unlock()
	return maps.Clone(o.steps)
}

func (o *outside) update(id stepID, change func(*progress)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	p := o.steps[id]
	change(&p)
	o.steps[id] = p
}

// noteEvent is called just before the event happens, which takes the model from earlier to m.
func (o *outside) noteEvent(e event, earlier, m model) {
	for _, s := range m.declared() {
		old := earlier.step(s.id)
		o.update(s.id, func(p *progress) {
			p.mayChange, p.lastAttempt = "", ""
			p.staysReady = p.staysReady && !mayStartAfresh(e, earlier, m, s)
			// The manual lets a wait go on if one update during downtime both pauses the owner and changes more.
			mayGoOn := e.includes(pause) && e.restart != restart{} && !s.kind.isObject() && !s.has(key)
			if mayGoOn && p.metFor == keyOf(earlier.spec, old) {
				p.metFor = keyOf(m.spec, s)
			}
			if !p.wasReleased && !p.mayHaveARunningDeadline() {
				p.earliestStart = time.Now()
			}
		})
	}
}

func (p progress) mayHaveARunningDeadline() bool {
	switch p.state {
	case "", dependent.StepReady, dependent.StepDeferred, dependent.StepExcluded, dependent.StepInactive:
		return false
	default:
		return true
	}
}

// mayStartAfresh reports whether the event can end what Once, Remember or Do has achieved for the step.
func mayStartAfresh(e event, earlier, m model, s step) bool {
	old := earlier.step(s.id)
	return !s.skipsChecks() || e.includes(restoreOwner) && (s.kind != action || !s.has(key)) || m.isOff(s) || old.has(once) != s.has(once) || old.has(createOnly) != s.has(createOnly) ||
		keyOf(earlier.spec, old) != keyOf(m.spec, s) ||
		!s.has(createOnly) && desiredState(earlier.spec, old) != desiredState(m.spec, s) ||
		// The content of those steps is a part of the desired state.
		(old.has(restartOn) || s.has(restartOn)) && !e.includes(markUnwell)
}

// noteRestart is called between two processes. What Remember keeps, it keeps in memory.
func (o *outside) noteRestart(m model) {
	for _, s := range m.declared() {
		o.update(s.id, func(p *progress) {
			p.lastAttempt = ""
			if s.has(remember) {
				p.metFor, p.staysReady = "", false
			}
		})
	}
}

// noteState is called at the end of a pass over an owner with this spec.
func (p *progress) noteState(s step, sp spec, state dependent.StepState) {
	p.state, p.wasReleased = state, p.wasReleased || state == dependent.StepReleased
	if state == dependent.StepReady && s.kind.isObject() {
		p.metFor = keyOf(sp, s)
	}
	if state != dependent.StepReady && s.has(remember) {
		p.staysReady = false
	}
	if state == dependent.StepBlocked || state == dependent.StepPaused {
		p.lastAttempt = ""
	}
}

// noteSettled is called once the workflow has nothing left to do, and so has saved what it has done.
func (o *outside) noteSettled(w situation) {
	isUndisturbed := w.isUndisturbed()
	for _, s := range w.declared() {
		o.update(s.id, func(p *progress) {
			p.endIsSaved = p.hasEnded
			p.staysReady = p.staysReady || s.skipsChecks() && p.state == dependent.StepReady
			// One that was switched off while the workflow was held may or may not be forgotten.
			if s.kind == action && w.isOff(s) && isUndisturbed {
				p.metFor = ""
			}
		})
	}
}
