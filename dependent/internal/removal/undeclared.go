package removal

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewait/kubewait/dependent/internal/apply"
	"github.com/kubewait/kubewait/dependent/internal/graph"
	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/record"
	"github.com/kubewait/kubewait/internal/kube"
)

// A step that an earlier release had, and this one has not, is known from the owner's record or from
// the label on its objects.

// recordedUndeclared returns the undeclared steps that have objects by the record.
func recordedUndeclared(ctx context.Context, in SurveyInput) (steps []*SurveyedStep) {
	all := slices.Clip(in.Access)
	for _, recorded := range in.Workflow.Undeclared(in.Record.Get()) {
		gvk, hasObjects := recorded.ObjectKind()
		if !hasObjects {
			continue
		}
		i := slices.IndexFunc(all, func(access apply.Access) bool { return access.View.Kind().Is(gvk.GroupKind()) })
		if i < 0 {
			kind := kinds.Unstructured(servedVersionOf(ctx, in.Shared.Kube, gvk))
			i, all = len(all), append(all, in.Shared.Open(kind, false))
		}
		steps = append(steps, newUndeclared(in, recorded, all[i]))
	}
	return steps
}

// servedVersionOf returns the kind in another version if the recorded one is served no more.
func servedVersionOf(ctx context.Context, api *kube.Client, gvk schema.GroupVersionKind) schema.GroupVersionKind {
	_, err := api.IsNamespaced(ctx, gvk)
	if withdrawn, is := errors.AsType[*kube.NotServedError](err); is && len(withdrawn.Served) > 0 {
		gvk.Version = withdrawn.Served[0]
	}
	return gvk
}

// addUnrecorded adds each step that only its objects' label tells of, as after an upgrade from format 2. It
// adds them to the record too.
func addUnrecorded(in SurveyInput, steps []*SurveyedStep) []*SurveyedStep {
	for _, access := range in.Access {
		gvk := access.View.Kind().GVK
		for _, item := range access.View.PeekAll() {
			recorded := record.ObjectStep(gvk, item.Step)
			isSame := func(step *SurveyedStep) bool { return step.Name == item.Step && step.Kind == gvk.GroupKind() }
			isKnown := in.Workflow.Find(recorded) != nil || slices.ContainsFunc(steps, isSame)
			if isKnown || record.ValidateStepName(item.Step, in.Workflow.Condition) != nil {
				continue
			}
			if step := newUndeclared(in, recorded, access); step.Objects.IsOurs(item.Object()) {
				step.IsRead, steps = true, append(steps, step)
				namespaces := in.Shared.Owner.OtherNamespaces([]string{item.Key.Namespace})
				in.Record.Update(func(r *record.Record) { r.Add(recorded, namespaces) })
			}
		}
	}
	return steps
}

func newUndeclared(in SurveyInput, recorded record.Step, access apply.Access) *SurveyedStep {
	kind := access.View.Kind()
	settings := &apply.Settings{Node: &graph.Node{Name: recorded.Name}, Kind: kind}
	return &SurveyedStep{
		Step: Step{
			Name: recorded.Name, Kind: kind.GVK.GroupKind(), Intent: Undeclared, AreLeftoversUnused: in.AreAllApplied,
		},
		Recorded:     recorded,
		Objects:      &apply.Step{Settings: settings, Shared: in.Shared, Access: access, Memory: &apply.Memory{}},
		NeedsReading: in.ReadsUndeclared,
	}
}
