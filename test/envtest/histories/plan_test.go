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
	if err != nil {
		return nil, r.broke(planIsTrue, fmt.Sprint("Plan failed: ", err))
	}
	now, err := r.look(ctx)
	if err == nil && now.versions() != r.last.versions() {
		return nil, r.broke(planIsTrue, fmt.Sprintf("Plan changed the cluster: %q", effectsBetween(r.last, now)))
	}
	return plan, err
}

func (r *run) planner(m model, goesDown bool) (*dependent.Workflow[*App], error) {
	if r.operator != nil && !goesDown {
		return r.operator.flow, nil
	}
	return r.newWorkflow(waitfor.NewForClient(testbed.Client(), "histories", r.waiterOptions()...), m)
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
	planned, reported, happened := r.effectsOf(plan, before), r.effectsOf(r.takeReported(), before), effectsBetween(before, r.last)
	// A process that is killed does not report its last write.
	if slices.Equal(planned, happened) && (restart.killAtWrite > 0 || slices.Equal(reported, happened)) {
		return nil
	}
	return r.broke(planIsTrue, fmt.Sprintf("planned:  %q\nreported: %q\nhappened: %q\n%s", planned, reported, happened, dependent.Changes(plan)))
}

func effect(what dependent.Action, o objectID, restartsPods bool) string {
	if restartsPods {
		return fmt.Sprintf("%s %s and restart its Pods", what, o)
	}
	return fmt.Sprintf("%s %s", what, o)
}

// effectsOf puts changes in the terms of effectsBetween.
func (r *run) effectsOf(changes []dependent.Change, before snapshot) (effects []string) {
	for _, c := range changes {
		s := r.model.Load().step(stepID(c.Step[:1]))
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
		effects = append(effects, effect(c.Action, o, c.RestartsPods && s.kind != jobs))
	}
	// A replacement has two writes, which may fall in different passes.
	for _, e := range slices.Clone(effects) {
		if o, replaced := strings.CutPrefix(e, string(dependent.Replace)+" "); replaced {
			effects = slices.DeleteFunc(effects, func(e string) bool { return e == effect(dependent.Create, objectID(o), false) })
		}
	}
	slices.Sort(effects)
	return slices.Compact(effects)
}

// effectsBetween says what has happened on the server and outside it.
func effectsBetween(before, now snapshot) (effects []string) {
	for o, stored := range now.objects {
		earlier, existed := before.objects[o]
		switch {
		case !existed && o.kind() == external:
			effects = append(effects, effect(dependent.Run, o, false))
		case !existed:
			effects = append(effects, effect(dependent.Create, o, false))
		case earlier.uid != stored.uid:
			effects = append(effects, effect(dependent.Replace, o, false))
		case stored.whole != nil && !equality.Semantic.DeepEqual(written(earlier.whole), written(stored.whole)):
			effects = append(effects, effect(dependent.Update, o, restartedPods(earlier, stored)))
		}
	}
	for o := range before.objects {
		if _, exists := now.objects[o]; !exists {
			effects = append(effects, effect(dependent.Delete, o, false))
		}
	}
	for id, done := range now.done {
		if done && !before.done[id] {
			effects = append(effects, effect(dependent.Run, objectID(fmt.Sprint(action, "-", id)), false))
		}
	}
	slices.Sort(effects)
	return effects
}

// written returns the part of an object that the workflow can change.
func written(obj client.Object) *unstructured.Unstructured {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	utilruntime.Must(err)
	delete(fields, "status")
	part := &unstructured.Unstructured{Object: fields}
	part.SetResourceVersion("")
	part.SetManagedFields(nil)
	return part
}
