package histories

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
	owner       *App
	objects     map[objectID]object
	progress    map[stepID]progress
	removedJobs removedJobs
}

// An object is a stored object or an external resource.
type object struct {
	uid types.UID
	// holderName is the name on its label, and holder the step that has or had that name.
	holderName string
	holder     stepID
	form
	ready, terminating bool

	isUnwell, hasOthersFinalizer bool
	// These are the workflow's stored marks.
	isMarkedRetained, refersToOwner bool
	position                        int

	hasOtherController bool
	// whole is nil for an external resource.
	whole client.Object
}

// isForeign reports whether somebody else has created the object, and the workflow has not taken it over.
func (o object) isForeign() bool { return o.holder == "" }

// isStuck reports whether the object has been deleted, and stays until it is mended.
func (o object) isStuck() bool { return o.terminating && o.hasOthersFinalizer }

func (r *run) look(ctx context.Context) (snapshot, error) {
	s := snapshot{owner: r.blankOwner(), objects: map[objectID]object{}, removedJobs: *r.removedJobs.Load()}
	err := testbed.Client().Get(ctx, client.ObjectKeyFromObject(s.owner), s.owner)
	if client.IgnoreNotFound(err) != nil {
		return s, err
	}
	if err != nil {
		s.owner = nil
	}
	for _, k := range r.history.objectKinds() {
		list, ofThisRun := k.newList(r.namespace), client.MatchingLabels{runLabel: r.namespace}
		err := testbed.Client().List(ctx, list, client.InNamespace(r.namespace), ofThisRun)
		if k == widgets && (apierrors.IsNotFound(err) || meta.IsNoMatchError(err)) {
			continue
		}
		if err != nil {
			return s, err
		}
		if err := meta.EachListItem(list, s.add); err != nil {
			return s, err
		}
	}
	s.progress = r.outside.all()
	for id, p := range s.progress {
		if p.resource != "" {
			s.objects[resourceOf(id)] = object{uid: p.resource, holder: id, form: form{content: "v0"}, ready: true}
		}
	}
	return s, nil
}

func (h history) objectKinds() (kinds []kind) {
	for _, s := range h.steps {
		if s.kind.isObject() && !slices.Contains(kinds, s.kind) {
			kinds = append(kinds, s.kind)
		}
	}
	return kinds
}

func (s snapshot) add(item runtime.Object) error {
	obj := item.(client.Object)
	stored := object{
		uid:                obj.GetUID(),
		holderName:         obj.GetLabels()[flowName+".step"],
		terminating:        obj.GetDeletionTimestamp() != nil,
		isUnwell:           obj.GetLabels()[unwellLabel] != "",
		hasOthersFinalizer: slices.Contains(obj.GetFinalizers(), othersFinalizer),
		isMarkedRetained:   obj.GetAnnotations()[flowName+".retained"] != "",
		whole:              obj,
	}
	stored.form, stored.ready = inspect(obj)
	stored.position, _ = strconv.Atoi(obj.GetAnnotations()[flowName+".position"])
	if stored.holderName != "" {
		stored.holder = stepID(stored.holderName[:1])
	}
	for _, reference := range obj.GetOwnerReferences() {
		switch {
		case reference.UID == obj.GetUID():
			return fmt.Errorf("%s owns itself", obj.GetName())
		case reference.Kind == "Owner":
			stored.refersToOwner = true
		default:
			stored.hasOtherController = true
		}
	}
	s.objects[idOf(obj.GetName())] = stored
	return nil
}

func (s snapshot) ids() []objectID { return slices.Sorted(maps.Keys(s.objects)) }

// hasLost reports whether an object that was there earlier has since been deleted.
func (s snapshot) hasLost(o objectID, earlier object) bool {
	return !earlier.terminating && (s.objects[o].uid != earlier.uid || s.objects[o].terminating)
}

func (s snapshot) hasStuckObjects() bool {
	return slices.ContainsFunc(s.ids(), func(o objectID) bool { return s.objects[o].isStuck() })
}

// isReady reports whether the owner says Ready=True of its current spec.
func (s snapshot) isReady() bool {
	ready := meta.FindStatusCondition(s.owner.Status.Conditions, "Ready")
	return ready != nil && ready.Status == metav1.ConditionTrue && ready.ObservedGeneration == s.owner.Generation
}

// unfinished names something that the cluster's own controllers have yet to do, or returns "".
func (s snapshot) unfinished() string {
	if s.owner != nil {
		isOrphaning := slices.Contains(s.owner.Finalizers, metav1.FinalizerOrphanDependents)
		isDeleting := slices.Contains(s.owner.Finalizers, metav1.FinalizerDeleteDependents) && !s.hasStuckObjects()
		if isOrphaning || isDeleting {
			return fmt.Sprint("the owner still has the finalizers ", s.owner.Finalizers)
		}
	}
	for _, o := range s.ids() {
		stored := s.objects[o]
		isAtRest := stored.ready && !stored.terminating || stored.isStuck() && len(stored.whole.GetFinalizers()) == 1
		if !isAtRest {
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
		stored := s.objects[o]
		versions = append(versions, string(stored.uid))
		if stored.whole != nil {
			versions = append(versions, stored.whole.GetResourceVersion())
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
		text += fmt.Sprintf("\n  %s=%s (generation %d) %s: %s",
			c.Type, c.Status, c.ObservedGeneration, c.Reason, c.Message)
	}
	return text
}
