package engine

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/status"
)

// pause stops the clocks of the named wait, and returns its condition. isCalled says that the wait was passed to
// Until. Without it, a condition that no wait has written stays as it is.
func (p *Pass) pause(ctx context.Context, name string, isCalled bool) metav1.Condition {
	prior := p.draft.Wait(ctx, name)
	hasEnded := prior.Reason == decide.Met || prior.Reason == decide.Failed
	if !isCalled && prior.Since.IsZero() && !hasEnded {
		return metav1.Condition{}
	}
	prior.Note.MayBeForeign = false
	return p.putPauseState(ctx, name, &prior, prior.Pause(p.specWhilePaused(), p.waiter.now()))
}

// putPauseState puts a state in the draft that only a pause, or its end, has changed. No transition is reported.
func (p *Pass) putPauseState(
	ctx context.Context, name string, prior *status.Prior, state decide.State,
) metav1.Condition {
	note := status.Note{Remembered: prior.Note.Remembered, MayBeForeign: prior.Note.MayBeForeign}
	decided := p.draft.PutWait(ctx, name, status.Decided{State: &state, Note: note}, p.waiter.now())
	if prior.IsMemoryOnly {
		p.draft.KeepInMemory(name)
	}
	return decided
}

// syncPause stops or restarts the clocks of the waits that this pass has not come to,
// since a reconcile returns at the first wait that holds it.
//
// Another controller's waits look like ours. So this is done only once for each pause and
// resume: that controller then corrects its own, and the two do not overwrite each other in a loop.
func (p *Pass) syncPause(ctx context.Context) {
	for _, name := range p.draft.Undecided() {
		switch prior := p.draft.Wait(ctx, name); {
		case p.paused && !prior.Since.IsZero() && prior.SurvivesPause(p.specWhilePaused()):
			p.putPauseState(ctx, name, &prior, prior.Pause(p.specWhilePaused(), p.waiter.now()))
		case p.paused || !prior.IsPaused():
		case prior.ReasonBefore == "": // It had not begun.
			p.draft.RemoveWait(name)
		default:
			p.putPauseState(ctx, name, &prior, p.unpaused(prior.State, p.waiter.now()))
		}
	}
}

// unpaused returns the state to go on from once a pause is over. Any other state is returned as it is.
func (p *Pass) unpaused(state decide.State, now time.Time) decide.State {
	if !state.IsPaused() || p.paused {
		return state
	}
	return state.Unpause(resumedSpec(p.owner, p.draft.Generation(), &state), now)
}

// resumedSpec describes the spec of an owner that is no longer paused, in a form that can be compared with the
// hash in a state that still is.
func resumedSpec(owner client.Object, generation int64, paused *decide.State) decide.Spec {
	spec := decide.Spec{Generation: generation}
	if paused.SpecHash != "" {
		spec.Hash = specFieldsOf(owner).hashWithout(pausingIn(paused.SpecHash))
	}
	return spec
}

// specWhilePaused describes the spec of a paused owner. It is worked out once for each pass.
func (p *Pass) specWhilePaused() decide.Spec {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pausedSpec == nil {
		spec := decide.Spec{Generation: p.draft.Generation()}
		if pausing, bySpec := findPausing(p.owner, p.waiter.settings.Paused); bySpec {
			spec.Hash = specFieldsOf(p.owner).hashWithout(pausing)
			before := p.memory.specAt(spec.Generation - 1)
			spec.ChangedWithPause = before != nil && before.hashWithout(pausing) != spec.Hash
		}
		p.pausedSpec = &spec
	}
	return *p.pausedSpec
}
