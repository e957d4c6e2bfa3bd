package write

import (
	"context"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/inventory"
	"github.com/kubewait/kubewait/dependent/internal/marks"
	"github.com/kubewait/kubewait/internal/kube"
)

// PlanWriter is the [Writer] of a plan. It changes nothing, and answers as if each write had been made and each
// deletion had ended.
type PlanWriter struct {
	dryRun DryRun
	view   *inventory.View
	// gone has the client.ObjectKey of each object that would be gone by now.
	gone sync.Map
}

// NewPlanWriter returns a writer for the objects of the view, which must be private.
func NewPlanWriter(api *kube.Client, names *marks.Names, view *inventory.View, _ Confirmer) Writer {
	return &PlanWriter{dryRun: NewDryRun(api, names, view.Kind()), view: view}
}

// Create implements [Writer]. Where the API server cannot try that, since the name is yet to become free or
// the namespace to be created, it returns the body.
func (w *PlanWriter) Create(ctx context.Context, body *unstructured.Unstructured) (client.Object, error) {
	if _, isGone := w.gone.Load(client.ObjectKeyFromObject(body)); !isGone {
		reply, err := w.dryRun.Apply(ctx, body, Base{})
		if !apierrors.IsNotFound(err) {
			return reply, err
		}
	}
	return w.view.Kind().Convert(body)
}

// Apply implements [Writer].
func (w *PlanWriter) Apply(ctx context.Context, body *unstructured.Unstructured, base Base) (client.Object, error) {
	return w.dryRun.Apply(ctx, body, base)
}

// Patch implements [Writer].
func (w *PlanWriter) Patch(ctx context.Context, live client.Object, changes Metadata) (client.Object, error) {
	return w.dryRun.Patch(ctx, live, changes, nil)
}

// SetManagers implements [Writer].
func (*PlanWriter) SetManagers(_ context.Context, live client.Object, managers Managers) (Base, error) {
	return Base{Live: live, unsaved: managers}, nil
}

// SetReferences implements [Writer]. The reply to a dry run is not stored, so it cannot be patched.
func (*PlanWriter) SetReferences(
	_ context.Context, applied client.Object, references []metav1.OwnerReference,
) (client.Object, error) {
	applied.SetOwnerReferences(references)
	return applied, nil
}

// Delete implements [Writer].
func (w *PlanWriter) Delete(
	ctx context.Context, live client.Object, propagation metav1.DeletionPropagation,
) (bool, error) {
	existed, err := w.dryRun.requests.delete(ctx, live, propagation)
	if err == nil {
		w.gone.Store(client.ObjectKeyFromObject(live), true)
	}
	return existed, err
}

// Read implements [Writer].
func (w *PlanWriter) Read(ctx context.Context, key client.ObjectKey) (client.Object, error) {
	if _, isGone := w.gone.Load(key); isGone {
		return nil, nil
	}
	return w.view.Read(ctx, key)
}

// IsGone implements [Writer].
func (w *PlanWriter) IsGone(terminating client.Object) bool {
	w.gone.Store(client.ObjectKeyFromObject(terminating), true)
	return true
}
