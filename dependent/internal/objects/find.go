package objects

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/kube"
)

// Objects that earlier processes applied are found by their labels. The API server is
// asked, because a cache may be limited in ways that nothing here can see.

// A scope is where one list request looks. No namespace means all.
type scope struct {
	gvk       schema.GroupVersionKind
	namespace string
}

// found is an object that the workflow is proven to have written.
type found struct {
	key             client.ObjectKey
	uid             types.UID
	resourceVersion string
	step            string
	created         time.Time
	// controlled is set if it has its owner reference, and retained if it is meant to have none.
	controlled, retained bool
}

// listing has what one request found, by the UID of the owner.
type listing map[types.UID][]found

func list(ctx context.Context, api *kube.Client, names *Names, where scope, selector client.ListOption) (listing, error) {
	items := &metav1.PartialObjectMetadataList{}
	items.SetGroupVersionKind(where.gvk.GroupVersion().WithKind(where.gvk.Kind + "List"))
	err := api.List(ctx, items, selector, client.InNamespace(where.namespace))
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", where.gvk.GroupKind(), err)
	}
	result := listing{}
	for i := range items.Items {
		obj := &items.Items[i]
		if owner := names.writtenFor(where.gvk.GroupKind(), obj); owner != "" {
			_, retained := obj.Annotations[names.retainedAnnotation]
			result[owner] = append(result[owner], found{
				key: client.ObjectKeyFromObject(obj), uid: obj.UID, resourceVersion: obj.ResourceVersion, step: obj.Labels[names.stepLabel],
				created: obj.CreationTimestamp.Time, controlled: Identity{UID: owner}.isReferredToBy(obj), retained: retained,
			})
		}
	}
	return result, nil
}

// Finder lists one owner's objects during one pass, once for each kind and namespace.
// The zero value is ready, and it is safe for concurrent use.
type Finder struct {
	// Shared returns the lists to use in place of the owner's own, or nil. It may be nil.
	Shared func() *SharedLists

	mu    sync.Mutex
	lists map[scope][]found
}

func (f *Finder) find(ctx context.Context, api *kube.Client, names *Names, owner types.UID, where scope) ([]found, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if objects, ok := f.lists[where]; ok {
		return objects, nil
	}
	var shared *SharedLists
	if f.Shared != nil {
		shared = f.Shared()
	}
	if shared != nil {
		all, err := shared.get(ctx, api, names, where)
		return all[owner], err
	}
	own, err := list(ctx, api, names, where, client.MatchingLabels{names.ownerUIDLabel: string(owner)})
	if err != nil {
		return nil, err
	}
	if f.lists == nil {
		f.lists = map[scope][]found{}
	}
	f.lists[where] = own[owner]
	return own[owner], nil
}

const (
	// sharedListLifetime bounds both the memory that a list holds and its age, in case an
	// owner has been another shard's meanwhile.
	sharedListLifetime = time.Minute
	// namespacesListedSingly is how many are listed before all are tried in one request.
	namespacesListedSingly = 2
)

// SharedLists lets the owners of one workflow share list requests, so that a restart
// costs none for each. The zero value is ready, and it is safe for concurrent use.
type SharedLists struct {
	mu    sync.Mutex
	lists map[scope]listing
	// namespacedOnly has the kinds that the operator may not list in all namespaces.
	namespacedOnly map[schema.GroupVersionKind]bool
}

// get may return objects of other namespaces too.
func (l *SharedLists) get(ctx context.Context, api *kube.Client, names *Names, where scope) (listing, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lists == nil {
		l.lists, l.namespacedOnly = map[scope]listing{}, map[schema.GroupVersionKind]bool{}
	}
	everywhere := scope{gvk: where.gvk}
	for _, covering := range []scope{everywhere, where} {
		if result, ok := l.lists[covering]; ok {
			return result, nil
		}
	}
	if !l.namespacedOnly[where.gvk] && l.count(where.gvk) >= namespacesListedSingly {
		result, err := l.fetch(ctx, api, names, everywhere)
		if !apierrors.IsForbidden(err) {
			return result, err
		}
		l.namespacedOnly[where.gvk] = true
	}
	return l.fetch(ctx, api, names, where)
}

func (l *SharedLists) count(gvk schema.GroupVersionKind) (n int) {
	for where := range l.lists {
		if where.gvk == gvk {
			n++
		}
	}
	return n
}

func (l *SharedLists) fetch(ctx context.Context, api *kube.Client, names *Names, where scope) (listing, error) {
	result, err := list(ctx, api, names, where, client.HasLabels{names.ownerUIDLabel})
	if err != nil {
		return nil, err
	}
	l.lists[where] = result
	time.AfterFunc(sharedListLifetime, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.lists, where)
	})
	return result, nil
}

// scopes returns where the step may have objects. Asking there, and not across the
// cluster, lets an operator do with roles in those namespaces alone.
func (s *Set) scopes(ctx context.Context) ([]scope, error) {
	gvk := s.Settings.Kind.GVK
	switch namespaced, err := s.Kube.IsNamespaced(ctx, gvk); {
	case err != nil:
		return nil, err
	case !namespaced:
		return []scope{{gvk: gvk}}, nil
	}
	var scopes []scope
	if namespace := s.Owner.Identity().Namespace; namespace != "" {
		scopes = append(scopes, scope{gvk, namespace})
	}
	for _, namespace := range s.Owner.Record(s.Settings.Step).Namespaces {
		scopes = append(scopes, scope{gvk, namespace})
	}
	return scopes, nil
}

// find lists the step's objects. A kind that is not installed has none, but a version
// that is not served is an error.
func (s *Set) find(ctx context.Context) ([]found, error) {
	objects, err := s.findInScopes(ctx)
	if missing, ok := errors.AsType[*kube.NotInstalledError](err); ok {
		s.absenceIsUnproven = missing.Unproven
	}
	return objects, ignoreNotInstalled(err)
}

func ignoreNotInstalled(err error) error {
	if meta.IsNoMatchError(err) {
		return nil
	}
	return err
}

func (s *Set) findInScopes(ctx context.Context) ([]found, error) {
	scopes, err := s.scopes(ctx)
	if err != nil {
		return nil, err
	}
	var own []found
	for _, where := range scopes {
		objects, err := s.Finder.find(ctx, s.Kube, s.Settings.Names, s.Owner.Identity().UID, where)
		if err != nil {
			return nil, err
		}
		for _, obj := range objects {
			if obj.step == s.Settings.Step {
				own = append(own, obj)
			}
		}
	}
	return own, nil
}

// search adds to the memory the objects that earlier processes applied, unless it has them.
func (s *Set) search(ctx context.Context) error {
	if s.Memory.searched {
		return nil
	}
	objects, err := s.find(ctx)
	if err != nil {
		return err
	}
	for _, obj := range objects {
		if known := s.Memory.track(obj.key); known.uid == "" {
			known.uid, known.floor = obj.uid, obj.resourceVersion
		}
	}
	s.Memory.searched = true
	return nil
}

// Orphaning is what a step's objects tell of how their owner was deleted.
type Orphaning struct {
	// Stripped names an object that has lost its owner reference, if there is one.
	Stripped string
	// Disproved is set if an older object still has it. The garbage collector strips all.
	Disproved bool
}

// LookForOrphaning examines the objects of an owner whose deletion began at deleted.
// They include the former code's objects among formerValues, which are results of desired.
func (s *Set) LookForOrphaning(ctx context.Context, deleted time.Time, formerValues []any) (Orphaning, error) {
	var signs Orphaning
	objects, err := s.find(ctx)
	if err != nil {
		return signs, err
	}
	formers, err := s.formerByName(ctx, formerValues, true)
	for _, obj := range formers {
		objects = append(objects, found{key: client.ObjectKeyFromObject(obj), created: obj.GetCreationTimestamp().Time, controlled: s.Owner.Identity().isReferredToBy(obj)})
	}
	for _, obj := range objects {
		switch {
		case obj.retained || !s.needsReference(obj.key):
		case !obj.controlled:
			signs.Stripped = s.Settings.Kind.describe(obj.key)
		case obj.created.Before(deleted): // The collector may have missed one from the same second.
			signs.Disproved = true
		}
	}
	return signs, err
}
