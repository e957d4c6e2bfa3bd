package engine

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/kube"
	"github.com/kubewait/kubewait/internal/status"
)

var (
	errOwnerGone       = errors.New("the owner is gone")
	errOwnerDeleting   = errors.New("the owner is being deleted")
	errSpecChanged     = errors.New("the owner's spec changed")
	errMetadataChanged = errors.New("the owner's labels or annotations changed")
)

// interrupter ends a Poll's sleep when its owner changes. The queue cannot do that: it
// withholds an owner's events until the reconcile returns.
type interrupter struct {
	// version is the resourceVersion of the owner that the reconcile has. Events up to it are ignored.
	version string
	// scope is the name of the workflow that polls, if any.
	scope  string
	cancel context.CancelCauseFunc
}

// ownerChanged interrupts the Poll if an event shows that the owner has changed in more than its status.
func (i *interrupter) ownerChanged(old, current client.Object) {
	if kube.AtLeast(i.version, current.GetResourceVersion()) {
		return
	}
	if cause := interruption(old, current, i.scope); cause != nil {
		i.cancel(cause)
	}
}

// interruptible returns a context that ends when the owner goes, or changes in more than its status after the
// given resourceVersion. Call stop when the Poll is over.
func (m *memory) interruptible(parent context.Context, version, scope string) (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(parent)
	i := &interrupter{version, scope, cancel}
	m.mu.Lock()
	m.polls = append(m.polls, i)
	m.mu.Unlock()
	if m.registration.Dropped() {
		cancel(errOwnerGone)
	}
	return ctx, func() {
		cancel(nil)
		m.mu.Lock()
		defer m.mu.Unlock()
		m.polls = slices.DeleteFunc(m.polls, func(other *interrupter) bool { return other == i })
	}
}

// ownerChanged returns why a Poll must stop, if the owner has changed in a way that no event will report: before
// the Poll began, or at any time under NewForClient.
func (p *Pass) ownerChanged(ctx context.Context) error {
	var current client.Object
	if p.waiter.watches != nil {
		current, _ = p.registration.Cached(ctx)
	} else if p.owner.GetResourceVersion() != "" {
		current = kube.Blank(p.owner)
		if err := p.waiter.services.Kube.Get(ctx, p.registration.Key(), current); apierrors.IsNotFound(err) {
			return errOwnerGone
		}
	}
	if current == nil || !kube.Older(p.draft.Version(), current.GetResourceVersion()) {
		return nil
	}
	return interruption(p.owner, current, p.scope)
}

// interruption returns how an owner has changed, as the cause that ends a Poll. It is nil if only the status has.
func interruption(old, current client.Object, scope string) error {
	switch {
	case old.GetUID() != current.GetUID():
		return errOwnerGone
	case old.GetDeletionTimestamp() == nil && current.GetDeletionTimestamp() != nil:
		return errOwnerDeleting
	case old.GetGeneration() != current.GetGeneration() && status.Generation(old) != status.Generation(current),
		old.GetGeneration() == 0 && !reflect.DeepEqual(contentOf(old), contentOf(current)):
		return errSpecChanged
	case !sameLabelsAndAnnotations(old, current, scope):
		return errMetadataChanged
	}
	return nil
}

// sameLabelsAndAnnotations reports whether two versions of an owner have the same labels and annotations. It
// ignores the annotation that waits write, and those of the workflow named scope.
func sameLabelsAndAnnotations(a, b client.Object, scope string) bool {
	others := func(obj client.Object) map[string]string {
		annotations := maps.Clone(obj.GetAnnotations())
		maps.DeleteFunc(annotations, func(key, _ string) bool {
			return key == status.Annotation || scope != "" && strings.HasPrefix(key, scope+".")
		})
		return annotations
	}
	return maps.Equal(a.GetLabels(), b.GetLabels()) && maps.Equal(others(a), others(b))
}

// contentOf returns an object without its type, metadata and status: its spec, or what takes that place in a kind
// such as ConfigMap.
func contentOf(obj client.Object) map[string]any {
	content, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	content = maps.Clone(content)
	for _, field := range []string{"apiVersion", "kind", "metadata", "status"} {
		delete(content, field)
	}
	return content
}
