package kube

import (
	"context"
	"maps"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubewait/kubewait/internal/watch"
)

const (
	// UnseenRecheck stands in for the events of an object that exists but is not in the
	// cache. If it is still not there by then, the cache is taken to leave objects out.
	UnseenRecheck = 10 * time.Second
	// doubtAfter is how long an informer's word that a subject is unmet is taken after the
	// API server's last answer or event. An informer does not tell when it loses its kind.
	doubtAfter = 10 * time.Second
)

// cacheTrust is what comparing a cache with the API server has shown. A cache's
// options cannot be read, so this is the only way to learn of them.
type cacheTrust struct {
	// compared is set once an object has been compared with its cached form.
	compared atomic.Bool
	// transforms is set if the cache changes what objects hold, as by stripping data.
	transforms atomic.Bool
	// filters is set if the cache leaves objects out, as by a selector.
	filters atomic.Bool
	// mayNotGet is set if the operator may list and watch the kind, but not get.
	mayNotGet  atomic.Bool
	answeredAt atomic.Pointer[time.Time]
	// resumedWaits counts those that an earlier process has left unmet.
	resumedWaits atomic.Int64
}

// mayInherit counts a resumed wait. The first few are confirmed again, as the cache's
// options may have changed with the restart. To confirm all would cost a request for each.
func (t *cacheTrust) mayInherit() bool { return t.resumedWaits.Add(1) > sampleSize }

func (t *cacheTrust) answered() { t.answeredAt.Store(new(time.Now())) }

func (t *cacheTrust) isLongSilent() bool { return time.Since(*t.answeredAt.Load()) > doubtAfter }

func (t *cacheTrust) needsComparison() bool { return !t.compared.Load() && !t.mayNotGet.Load() }

// compare learns from the two forms of an object, if they are of the same version.
func (s *source) compare(ctx context.Context, cached, live client.Object) {
	if cached.GetResourceVersion() != live.GetResourceVersion() {
		return
	}
	if !sameContent(cached, live) && !s.trust.transforms.Swap(true) {
		log.FromContext(ctx).Info("The manager's cache transforms this kind, so awaited objects are read from the API server "+
			"after each change. Name it in waitfor.WithoutCache if nothing else needs its cache.", "kind", s.gvk.GroupKind().String())
		s.wakeAll()
	}
	s.trust.compared.Store(true)
}

// sameContent leaves out the type, which only cached objects have, and the two records
// of past writes that caches often strip and no condition looks at.
func sameContent(a, b client.Object) bool {
	strip := func(obj client.Object) client.Object {
		obj = obj.DeepCopyObject().(client.Object)
		obj.GetObjectKind().SetGroupVersionKind(a.GetObjectKind().GroupVersionKind())
		obj.SetManagedFields(nil)
		annotations := maps.Clone(obj.GetAnnotations())
		if delete(annotations, corev1.LastAppliedConfigAnnotation); len(annotations) == 0 {
			annotations = nil
		}
		obj.SetAnnotations(annotations)
		return obj
	}
	x, errX := runtime.DefaultUnstructuredConverter.ToUnstructured(strip(a))
	y, errY := runtime.DefaultUnstructuredConverter.ToUnstructured(strip(b))
	return errX == nil && errY == nil && equality.Semantic.DeepEqual(x, y)
}

// looksStripped reports whether obj is a Secret or ConfigMap with no data, which is
// what the usual cache transform leaves.
func (s *source) looksStripped(obj client.Object) bool {
	switch o := obj.(type) {
	case *corev1.Secret:
		return len(o.Data) == 0
	case *corev1.ConfigMap:
		return len(o.Data)+len(o.BinaryData) == 0
	case runtime.Unstructured:
		holdsData := s.gvk.Group == "" && (s.gvk.Kind == "Secret" || s.gvk.Kind == "ConfigMap")
		return holdsData && o.UnstructuredContent()["data"] == nil
	}
	return false
}

// isEmptySecret is the part of looksStripped that is rare enough to doubt every time.
func (s *source) isEmptySecret(obj client.Object) bool {
	return s.gvk.Kind == "Secret" && s.looksStripped(obj)
}

// noteUnseen returns the record of an object that the cache lacks, given the last one.
func noteUnseen(last *watch.Unseen, obj client.Object) *watch.Unseen {
	if last == nil || last.UID != obj.GetUID() {
		return &watch.Unseen{UID: obj.GetUID(), Since: time.Now()}
	}
	return last
}

// learnFrom concludes that the cache filters if an object has been unseen for long.
func (s *source) learnFrom(unseen *watch.Unseen) {
	if unseen != nil && time.Since(unseen.Since) >= UnseenRecheck && !s.trust.filters.Swap(true) {
		s.wakeAll()
	}
}

// wakeAll has every owner read again that has relied on the source's events.
func (s *source) wakeAll() { s.index.Reset(&s.events) }
