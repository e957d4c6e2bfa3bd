package write

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/inventory"
	"github.com/kubewait/kubewait/dependent/internal/marks"
	"github.com/kubewait/kubewait/internal/kube"
)

// A Confirmer keeps a pass from writing for an owner that has changed. Each method returns
// [record.ErrStaleOwner] if it has. A *record.Client is one.
type Confirmer interface {
	// Confirm comes before every write.
	Confirm(ctx context.Context) error
	// ConfirmNow asks the API server even if it has agreed before.
	ConfirmNow(ctx context.Context) error
	// ConfirmDeletion comes before every deletion, in place of Confirm.
	ConfirmDeletion(ctx context.Context) error
}

// Cluster is the [Writer] that changes the cluster. It confirms the owner first, and adds each reply to its view.
type Cluster struct {
	requests  requests
	view      *inventory.View
	confirmer Confirmer
}

// NewCluster returns a writer for the objects of the view.
func NewCluster(api *kube.Client, names *marks.Names, view *inventory.View, confirmer Confirmer) Writer {
	return &Cluster{requests{kube: api, kind: view.Kind(), manager: names.Workflow}, view, confirmer}
}

// Create implements [Writer].
func (w *Cluster) Create(ctx context.Context, body *unstructured.Unstructured) (client.Object, error) {
	return w.Apply(ctx, body, Base{})
}

// Apply implements [Writer].
func (w *Cluster) Apply(ctx context.Context, body *unstructured.Unstructured, base Base) (client.Object, error) {
	if err := w.confirmer.Confirm(ctx); err != nil {
		return nil, err
	}
	return w.addToView(w.requests.apply(ctx, body, base.Live))
}

// Patch implements [Writer].
func (w *Cluster) Patch(ctx context.Context, live client.Object, changes Metadata) (client.Object, error) {
	if err := w.confirmer.Confirm(ctx); err != nil {
		return nil, err
	}
	return w.addToView(w.requests.patch(ctx, live, changes, nil))
}

func (w *Cluster) addToView(reply client.Object, err error) (client.Object, error) {
	if err != nil {
		return nil, err
	}
	w.view.Add(reply)
	return reply, nil
}

// SetManagers implements [Writer].
func (w *Cluster) SetManagers(ctx context.Context, live client.Object, managers Managers) (Base, error) {
	reply, err := w.Patch(ctx, live, Metadata{ManagedFields: managers})
	return Base{Live: reply}, err
}

// SetReferences implements [Writer]. It does not give up on a conflict that leaves the references alone,
// since a workload's controller answers each apply with a write of its own.
func (w *Cluster) SetReferences(
	ctx context.Context, applied client.Object, references []metav1.OwnerReference,
) (client.Object, error) {
	isToSameOwner := func(a, b metav1.OwnerReference) bool { return a.UID == b.UID }
	for live, try := applied, 1; ; try++ {
		reply, err := w.Patch(ctx, live, Metadata{OwnerReferences: &references})
		if !errors.Is(err, ErrChanged) || try == MaxTries {
			return reply, err
		}
		if live, err = w.Read(ctx, client.ObjectKeyFromObject(live)); err != nil {
			return nil, err
		}
		isReplaced := live == nil || live.GetUID() != applied.GetUID()
		if isReplaced || !slices.EqualFunc(live.GetOwnerReferences(), applied.GetOwnerReferences(), isToSameOwner) {
			return nil, ErrChanged
		}
	}
}

// Delete implements [Writer].
func (w *Cluster) Delete(
	ctx context.Context, live client.Object, propagation metav1.DeletionPropagation,
) (bool, error) {
	if err := w.confirmer.ConfirmDeletion(ctx); err != nil {
		return false, err
	}
	isDeleted, err := w.requests.delete(ctx, live, propagation)
	// The request's precondition proves that it still had no finalizer.
	isHeld := len(live.GetFinalizers()) > 0 || propagation != metav1.DeletePropagationBackground
	if isDeleted && !isHeld && w.view.Kind().GoesAtOnce() {
		w.view.Remove(live)
	}
	return isDeleted, err
}

// Read implements [Writer].
func (w *Cluster) Read(ctx context.Context, key client.ObjectKey) (client.Object, error) {
	return w.view.Read(ctx, key)
}

// IsGone implements [Writer]. An object keeps its name until it has terminated.
func (*Cluster) IsGone(client.Object) bool { return false }
