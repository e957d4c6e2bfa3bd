package histories

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/testbed"
)

// A snapshot is what the API server and the outside hold for one run.
type snapshot struct {
	// owner is nil if there is none.
	owner   *App
	objects map[objectID]object
	done    map[stepID]bool
}

// An object is a stored object or an external resource.
type object struct {
	uid types.UID
	// holder is the step that its label names.
	holder             stepID
	content            string
	ready, terminating bool
	// whole is nil for an external resource.
	whole client.Object
}

func (r *run) look(ctx context.Context) (snapshot, error) {
	s := snapshot{owner: r.blankOwner(), objects: map[objectID]object{}}
	err := testbed.Client().Get(ctx, client.ObjectKeyFromObject(s.owner), s.owner)
	if client.IgnoreNotFound(err) != nil {
		return s, err
	}
	if err != nil {
		s.owner = nil
	}
	listed := map[kind]bool{}
	for _, st := range r.history.steps {
		if !st.kind.isObject() || listed[st.kind] {
			continue
		}
		listed[st.kind] = true
		list := st.kind.newList()
		if err := testbed.Client().List(ctx, list, client.InNamespace(r.namespace), client.MatchingLabels{runLabel: r.namespace}); err != nil {
			return s, err
		}
		if err := meta.EachListItem(list, s.add); err != nil {
			return s, err
		}
	}
	r.outside.Lock()
	defer r.outside.Unlock()
	for id, uid := range r.outside.resources {
		s.objects[resourceOf(id)] = object{uid: uid, holder: id, content: "v0", ready: true}
	}
	s.done = maps.Clone(r.outside.done)
	return s, nil
}

func (s snapshot) add(item runtime.Object) error {
	obj := item.(client.Object)
	stored := object{uid: obj.GetUID(), terminating: obj.GetDeletionTimestamp() != nil, whole: obj}
	stored.content, stored.ready = inspect(obj)
	if name := obj.GetLabels()[flowName+".step"]; name != "" {
		stored.holder = stepID(name[:1])
	}
	s.objects[idOf(obj.GetName())] = stored
	return nil
}

func (s snapshot) ids() []objectID { return slices.Sorted(maps.Keys(s.objects)) }

// stillHas reports whether that very object is there, and not on its way out.
func (s snapshot) stillHas(o objectID, earlier object) bool {
	return s.objects[o].uid == earlier.uid && !s.objects[o].terminating
}

// isReady reports whether the owner says Ready=True of its current spec.
func (s snapshot) isReady() bool {
	ready := meta.FindStatusCondition(s.owner.Status.Conditions, "Ready")
	return ready != nil && ready.Status == metav1.ConditionTrue && ready.ObservedGeneration == s.owner.Generation
}

// unfinished names something that the cluster's own controllers have yet to do, or returns "".
func (s snapshot) unfinished() string {
	if s.owner != nil {
		for _, finalizer := range []string{metav1.FinalizerOrphanDependents, metav1.FinalizerDeleteDependents} {
			if slices.Contains(s.owner.Finalizers, finalizer) {
				return "the owner still has the finalizer " + finalizer
			}
		}
	}
	for _, o := range s.ids() {
		if stored := s.objects[o]; stored.terminating || !stored.ready {
			return fmt.Sprintf("%s is terminating or not ready", o)
		}
	}
	return ""
}

// versions differs between two snapshots if anything was written between them.
func (s snapshot) versions() string {
	var versions []string
	if s.owner != nil {
		versions = append(versions, s.owner.ResourceVersion)
	}
	for _, o := range s.ids() {
		versions = append(versions, string(s.objects[o].uid))
		if whole := s.objects[o].whole; whole != nil {
			versions = append(versions, whole.GetResourceVersion())
		}
	}
	return strings.Join(versions, " ")
}

func (s snapshot) conditions() string {
	if s.owner == nil {
		return "the owner is gone"
	}
	text := fmt.Sprintf("the owner has generation %d and the finalizers %v", s.owner.Generation, s.owner.Finalizers)
	for _, c := range s.owner.Status.Conditions {
		text += fmt.Sprintf("\n  %s=%s (generation %d) %s: %s", c.Type, c.Status, c.ObservedGeneration, c.Reason, c.Message)
	}
	return text
}
