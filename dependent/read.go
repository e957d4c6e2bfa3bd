package dependent

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

var noCopy = []client.GetOption{client.UnsafeDisableDeepCopy}

// read returns the object no older than floor, or nil if the cache has none, and
// has the owner woken when it changes. The object is shared with the cache.
func (t *turn) read(ctx context.Context, k *kind, key client.ObjectKey, floor string) (client.Object, error) {
	if !t.watches() {
		return t.readLive(ctx, k, key)
	}
	obj := k.blank()
	obj.SetResourceVersion(floor)
	err := t.pass.Reader().Get(ctx, key, obj, noCopy...)
	switch {
	case err == nil:
		return obj, nil
	case apierrors.IsNotFound(err):
		return nil, nil
	case key.Namespace == "" || key.Namespace == t.owner.GetNamespace():
		return nil, err
	}
	// The cache may be limited to some namespaces, and the operator's role not.
	t.wake(recheckAfter)
	return t.readLive(ctx, k, key)
}

// timingOut reports whether this check of a watched step decides its timeout, which
// a lagging cache must not.
func (t *turn) timingOut() bool {
	if t.timeout == 0 || !t.watches() {
		return false
	}
	c, _ := t.pass.Condition(t.name)
	if c.Reason != waitfor.ReasonWaiting && c.Reason != waitfor.ReasonCheckFailed {
		return false
	}
	progress, ok := reschedule.ProgressOf(c)
	return ok && time.Since(progress.Since) >= t.timeout
}

// readLive asks the API server. It returns nil if there is no such object.
func (r *run) readLive(ctx context.Context, k *kind, key client.ObjectKey) (client.Object, error) {
	obj := k.blank()
	if err := r.flow.waiter.APIReader().Get(ctx, key, obj); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return obj, nil
}

// A place is where one list request looks.
type place struct {
	gvk       schema.GroupVersionKind
	namespace string
}

// places returns where the step may have objects. Asking there, and not across the
// cluster, lets an operator do with roles in those namespaces alone.
func (s *objectSet) places(t *turn) []place {
	var places []place
	if namespaced, err := s.kind.namespaced(); err == nil && !namespaced {
		return []place{{s.kind.gvk, ""}}
	} else if err != nil || t.owner.GetNamespace() != "" { // Listing reports the error.
		places = append(places, place{s.kind.gvk, t.owner.GetNamespace()})
	}
	for _, namespace := range t.recorded().Namespaces {
		places = append(places, place{s.kind.gvk, namespace})
	}
	return places
}

// list asks the API server for the owner's objects: those of one step, or of all.
// A kind that is not installed has none.
func (r *run) list(ctx context.Context, where place, step string) ([]metav1.PartialObjectMetadata, error) {
	labels := client.MatchingLabels{r.flow.marks.ownerUID: string(r.ownerMemory.identity.UID)}
	if step != "" {
		labels[r.flow.marks.step] = step
	}
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(where.gvk.GroupVersion().WithKind(where.gvk.Kind + "List"))
	err := r.flow.waiter.APIReader().List(ctx, list, labels, client.InNamespace(where.namespace))
	switch {
	case meta.IsNoMatchError(err) || apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("listing %s: %w", where.gvk.GroupKind(), err)
	}
	return list.Items, nil
}
