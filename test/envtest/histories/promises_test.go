package histories

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
)

type promise string

const (
	restartsChangeNothing promise = "a restart changes nothing"
	nothingIsLost         promise = "nothing is deleted that is wanted, or that holds data without consent"
	readyIsTrue           promise = "Ready=True means that every object is as desired and ready"
	teardownIsExact       promise = "teardown ends, and leaves only what was retained"
	workflowSettles       promise = "the workflow carries out the spec and settles"
	workIsDoneOnce        promise = "finished work is not done again"
	podsRestartForACause  promise = "Pods restart when what they depend on changes, and only then"
	planIsTrue            promise = "Plan says what the passes then do"
	historyCanBePlayed    promise = "the history can be played"
)

// A fault is a promise that was broken during an event.
type fault struct {
	promise promise
	event   int
	detail  string
	log     operatorLog
}

func (f *fault) Error() string {
	return fmt.Sprintf("event %d breaks the promise that %s:\n%s", f.event, f.promise, f.detail)
}

type operatorLog func(parts ...string) []string

func (l operatorLog) String() string { return strings.Join(l(), "\n") }

func (r *run) faultAt(event int, p promise, detail string) *fault {
	return &fault{promise: p, event: event, detail: detail, log: r.log.Lines}
}

func (r *run) broke(p promise, detail string) *fault {
	return r.faultAt(int(r.event.Load()), p, detail)
}

// report is for a fault that the operator's goroutines find.
func (r *run) report(p promise, detail string) { r.fault.CompareAndSwap(nil, r.broke(p, detail)) }

func (r *run) checkNothingIsLost(e event, before, now snapshot) *fault {
	for _, o := range before.ids() {
		stored := before.objects[o]
		if now.stillHas(o, stored) || slices.Contains(e.changes, change{verb: deleteByHand, object: o}) {
			continue
		}
		if why := r.model.Load().whyKeep(o, stored); why != "" {
			return r.broke(nothingIsLost, fmt.Sprintf("%s was deleted, though %s", o, why))
		}
	}
	return nil
}

// shortfall says what a step that is switched on has yet to do, or returns "".
func shortfall(m model, s step, now snapshot) string {
	if s.kind == action && !now.done[s.id] {
		return fmt.Sprintf("%s has not run", s.id)
	}
	wanted := m.wanted()
	for _, o := range slices.Sorted(maps.Keys(wanted)) {
		stored, exists := now.objects[o]
		switch {
		case wanted[o] != s.id:
		case !exists || stored.terminating:
			return fmt.Sprintf("%s is missing", o)
		case stored.content != contentOf(m.spec, o):
			return fmt.Sprintf("%s has %s, not %s", o, stored.content, contentOf(m.spec, o))
		case !stored.ready:
			return fmt.Sprintf("%s is not ready", o)
		case stored.holder != s.id:
			return fmt.Sprintf("%s belongs to %s, not %s", o, stored.holder, s.id)
		}
	}
	return ""
}

// An awaitedReady is a spec that no pass has yet reported as met.
type awaitedReady struct {
	model      model
	generation int64
}

// checkFirstReady runs at the end of a pass, so the workflow cannot catch up meanwhile.
func (r *run) checkFirstReady(ctx context.Context, awaited *awaitedReady) {
	now, err := r.look(ctx)
	if err != nil || !r.firstReady.CompareAndSwap(awaited, nil) {
		return
	}
	for _, s := range awaited.model.declared() {
		if !awaited.model.isOn(s) {
			continue
		}
		if missing := shortfall(awaited.model, s, now); missing != "" {
			r.report(readyIsTrue, "a pass was met, but "+missing)
		}
	}
}

// isReached reports whether nothing at all before s can hold it.
func isReached(m model, s step, now snapshot) bool {
	return !m.spec.Suspend && !slices.ContainsFunc(m.needs(s), func(n need) bool { return !isClear(m, m.step(n.step), now) })
}

// isClear reports whether s has to be carried out, whatever fails elsewhere. An object that
// is on its way from another step may have to wait for that step.
func isClear(m model, s step, now snapshot) bool {
	if m.isUndisturbed() {
		return true
	}
	awaitsAnObject := slices.ContainsFunc(objectsIn(m.spec, s), func(o objectID) bool {
		stored, exists := now.objects[o]
		return exists && stored.holder != s.id
	})
	return isReached(m, s, now) && !m.fails(failFunction, s.id) && !m.fails(failIncludeWhen, s.id) && !awaitsAnObject
}

// awaitedInLife returns what the workflow has yet to do for a living owner, or nil.
func (r *run) awaitedInLife(now snapshot) *fault {
	m := *r.model.Load()
	for _, s := range m.declared() {
		if !m.isOn(s) || s.kind == backup {
			continue
		}
		missing := shortfall(m, s, now)
		if missing == "" && s.kind != action && m.fails(failFunction, s.id) {
			missing = fmt.Sprintf("the function of %s fails", s.id)
		}
		switch {
		case missing == "":
		case now.isReady():
			return r.broke(readyIsTrue, missing)
		case isClear(m, s, now):
			return r.broke(workflowSettles, missing)
		}
	}
	if !m.isUndisturbed() {
		return nil
	}
	if !now.isReady() {
		return r.broke(workflowSettles, "the owner is not Ready")
	}
	for _, o := range now.ids() {
		if m.mustGo(o, now.objects[o]) {
			return r.broke(workflowSettles, fmt.Sprintf("%s is not wanted, and stays", o))
		}
	}
	for _, s := range m.history.steps {
		name, undeclared := m.names(s.id)
		if m.retired[s.id] {
			undeclared = append(undeclared, name)
		}
		for _, name := range undeclared {
			if meta.FindStatusCondition(now.owner.Status.Conditions, name) != nil {
				return r.broke(workflowSettles, fmt.Sprintf("no step is called %s, and its condition stays", name))
			}
		}
	}
	return nil
}

func restartedPods(before, now object) bool {
	was, existed := before.whole.(*appsv1.Deployment)
	is, exists := now.whole.(*appsv1.Deployment)
	return existed && exists && !equality.Semantic.DeepEqual(was.Spec.Template, is.Spec.Template)
}

// inputs describes all that the Pods of a wanted Deployment depend on: the steps, and their content.
func inputs(m model, o objectID) (steps []stepID, content []string) {
	s := m.step(m.wanted()[o])
	steps, content = []stepID{s.id}, []string{contentOf(m.spec, o)}
	for _, n := range m.needs(s) {
		if source := m.step(n.step); n.restartOn && m.isOn(source) {
			steps = append(steps, source.id)
			for _, member := range objectsIn(m.spec, source) {
				content = append(content, string(source.id), string(member), contentOf(m.spec, member))
			}
		}
	}
	return steps, content
}

// checkRollouts judges the Deployments that follow the same steps as before the event.
func (r *run) checkRollouts(earlier model, before snapshot) *fault {
	m := *r.model.Load()
	for _, o := range before.ids() {
		if o.kind() != deployments || earlier.wanted()[o] == "" || m.wanted()[o] == "" {
			continue
		}
		oldSteps, oldContent := inputs(earlier, o)
		steps, content := inputs(m, o)
		restarted, changed := restartedPods(before.objects[o], r.last.objects[o]), !slices.Equal(oldContent, content)
		// The webhook changes the image of any write, so it is a cause of its own.
		if slices.Equal(oldSteps, steps) && restarted != changed && (changed || !m.webhookRuns) {
			return r.broke(podsRestartForACause, fmt.Sprintf("%s went from %v to %v, and restarted: %t", o, oldContent, content, restarted))
		}
	}
	return nil
}
