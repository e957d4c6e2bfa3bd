package histories

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/waitfor"
)

type planningKey struct{}

func isPlanning(ctx context.Context) bool { return ctx.Value(planningKey{}) != nil }

// plan previews m on an edited copy of the owner. It asks the running operator, or does as a
// command-line tool would if that is going down.
func (r *run) plan(ctx context.Context, m model, goesDown bool) ([]dependent.Change, error) {
	flow, err := r.planner(m, goesDown)
	if err != nil {
		return nil, err
	}
	owner := r.last.owner.DeepCopy()
	owner.Spec = *m.spec.DeepCopy()
	plan, err := flow.Plan(context.WithValue(ctx, planningKey{}, true), owner)
	w := situation{m, r.last}
	isRefused := func(s step) bool { return w.obstacleOf(s) == refusing }
	switch {
	case err != nil && w.isUndisturbed():
		return nil, broke(planIsTrue, "Plan failed: %v", err)
	case err == nil && !m.spec.Suspend && slices.ContainsFunc(w.stepsThatAreOn(), isRefused):
		return nil, broke(planIsTrue, "Plan has no error, though a step will fail:\n%s", dependent.Changes(plan))
	}
	now, err := r.look(ctx)
	if err == nil && now.versions() != r.last.versions() {
		return nil, broke(planIsTrue, "Plan changed the cluster: %q", situation{m, now}.effectsSince(r.last))
	}
	return plan, err
}

func (r *run) planner(m model, goesDown bool) (*dependent.Workflow[*App], error) {
	if r.operator != nil && !goesDown {
		return r.operator.flow, nil
	}
	var c client.Client = testbed.Client()
	if m.widgetsAreUninstalled { // The suite's client still remembers the kind.
		var err error
		c, err = client.New(testbed.Config(), client.Options{Scheme: testbed.Scheme})
		if err != nil {
			return nil, err
		}
	}
	return r.newWorkflow(waitfor.NewForClient(c, "histories", r.waiterOptions()...), m)
}

func (r *run) record(report dependent.Report) {
	r.reportedMu.Lock()
	defer r.reportedMu.Unlock()
	r.reported = append(r.reported, report.Changes()...)
}

func (r *run) takeReported() []dependent.Change {
	r.reportedMu.Lock()
	defer r.reportedMu.Unlock()
	reported := r.reported
	r.reported = nil
	return reported
}

func (r *run) checkPlan(plan []dependent.Change, before snapshot, restart restart) *fault {
	w := r.settled()
	planned, reported := w.effectsOf(plan, before), w.effectsOf(r.takeReported(), before)
	happened := w.effectsSince(before)
	// A write is not reported if the process is killed at it, or a deadline cuts it short.
	mayLackAWrite := restart.killAtWrite > 0 || r.checkMayBeCutShort.Load()
	if slices.Equal(planned, happened) && (mayLackAWrite || slices.Equal(reported, happened)) {
		return nil
	}
	return broke(planIsTrue, "planned:  %v\nreported: %v\nhappened: %v\n%s",
		planned, reported, happened, dependent.Changes(plan))
}

// An effect is what an event did to one object, or to one step that has none.
type effect struct {
	action       dependent.Action
	object       objectID
	restartsPods bool
}

func (e effect) String() string {
	if e.restartsPods {
		return fmt.Sprintf("%s %s and restart its Pods;", e.action, e.object)
	}
	return fmt.Sprintf("%s %s;", e.action, e.object)
}

func sorted(effects []effect) []effect {
	slices.SortFunc(effects, func(a, b effect) int { return strings.Compare(a.String(), b.String()) })
	return slices.Compact(effects)
}

// effectsOf puts changes in the terms of effectsSince.
func (w situation) effectsOf(changes []dependent.Change, before snapshot) (effects []effect) {
	for _, c := range changes {
		s := w.step(stepID(c.Step[:1]))
		o := idOf(c.Key.Name)
		if !s.kind.isObject() {
			o = objectID(fmt.Sprint(s.kind, "-", s.id))
		}
		// Ensure and Delete may be called when they have nothing to do.
		_, existed := before.objects[o]
		if s.kind == external && (c.Action == dependent.Run && existed || c.Action == dependent.Delete && !existed) {
			continue
		}
		// A Job's Pods have ended, so whether they count as restarted is moot.
		effects = append(effects, effect{c.Action, o, c.RestartsPods && s.kind != jobs})
	}
	// A replacement has two writes, which may fall in different passes.
	for _, e := range slices.Clone(effects) {
		if e.action == dependent.Replace {
			creation := effect{action: dependent.Create, object: e.object}
			effects = slices.DeleteFunc(effects, func(other effect) bool { return other == creation })
		}
	}
	return sorted(effects)
}

// effectsSince says what has happened on the server and outside it.
func (w situation) effectsSince(before snapshot) (effects []effect) {
	for o, stored := range w.now.objects {
		old, existed := before.objects[o]
		restartsPods := restartedPods(old, stored)
		switch {
		case stored.terminating:
		case !existed && o.isExternal():
			effects = append(effects, effect{dependent.Run, o, false})
		case !existed:
			effects = append(effects, effect{dependent.Create, o, false})
		case old.uid != stored.uid:
			losesPods := o.kind() == deployments && !w.step(stored.holder).has(replaceOrphaning)
			effects = append(effects, effect{dependent.Replace, o, restartsPods || losesPods})
		case old.isForeign() && !stored.isForeign():
			effects = append(effects, effect{dependent.TakeOver, o, restartsPods})
		case stored.whole != nil && !equality.Semantic.DeepEqual(written(old.whole), written(stored.whole)):
			effects = append(effects, effect{dependent.Update, o, restartsPods})
		}
	}
	for o, old := range before.objects {
		stored, exists := w.now.objects[o]
		if !old.terminating && (!exists || stored.terminating) {
			effects = append(effects, effect{dependent.Delete, o, false})
		}
	}
	for id, p := range w.now.progress {
		if p.runs > before.progress[id].runs {
			effects = append(effects, effect{dependent.Run, objectID(fmt.Sprint(action, "-", id)), false})
		}
	}
	return sorted(effects)
}

// written returns the part of an object that the workflow can change.
func written(obj client.Object) *unstructured.Unstructured {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj.DeepCopyObject())
	utilruntime.Must(err)
	delete(fields, "status")
	part := &unstructured.Unstructured{Object: fields}
	part.SetResourceVersion("")
	part.SetManagedFields(nil)
	return part
}
