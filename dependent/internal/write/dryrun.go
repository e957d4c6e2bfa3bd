package write

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/fields"
	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/marks"
	"github.com/kubewait/kubewait/internal/kube"
)

// A DryRun asks the API server what it would make of a write, by a dry run. It keeps no note of that.
type DryRun struct {
	requests requests
	names    *marks.Names
}

// NewDryRun returns a DryRun for objects of the kind.
func NewDryRun(api *kube.Client, names *marks.Names, kind kinds.Kind) DryRun {
	return DryRun{requests{kube: api, kind: kind, manager: names.Workflow, dryRun: []string{metav1.DryRunAll}}, names}
}

// Create returns nil if obj could be created once its name is free. The API server checks
// the name last, after validation and admission.
func (d DryRun) Create(ctx context.Context, obj *unstructured.Unstructured) error {
	return client.IgnoreAlreadyExists(d.requests.kube.Create(ctx, obj.DeepCopy(), client.DryRunAll))
}

// Apply tries body over base.
func (d DryRun) Apply(ctx context.Context, body *unstructured.Unstructured, base Base) (client.Object, error) {
	if base.unsaved != nil {
		return d.ApplyUnder(ctx, base.unsaved, body, base.Live)
	}
	return d.requests.apply(ctx, body, base.Live)
}

// ApplyUnder tries body over live, as if that had these managedFields.
func (d DryRun) ApplyUnder(
	ctx context.Context, managers Managers, body *unstructured.Unstructured, live client.Object,
) (client.Object, error) {
	before := d.requests.kind.ObjectWith(kinds.Content(live), live)
	before.SetResourceVersion(live.GetResourceVersion())
	patch := client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
	return d.requests.sendPatch(ctx, d.Merged(managers, body, live), patch)
}

// Merged works out what an apply would make of live, if that had these managedFields. It makes no request.
func (d DryRun) Merged(
	managers Managers, body *unstructured.Unstructured, live client.Object,
) *unstructured.Unstructured {
	own, others := managers.Split(d.names.IsOwnEntry)
	merged := fields.Merge(kinds.Content(live), kinds.Content(body), fields.In(own...), fields.In(others...))
	return d.requests.kind.ObjectWith(merged, live)
}

// Patch tries a change to live's metadata, and to its spec unless that is nil.
func (d DryRun) Patch(
	ctx context.Context, live client.Object, changes Metadata, spec map[string]any,
) (client.Object, error) {
	return d.requests.patch(ctx, live, changes, spec)
}
