package dependent

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
)

// An identity names an owner. It is stored on every dependent, since not all can
// have an owner reference.
type identity struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Namespace  string    `json:"namespace,omitempty"`
	Name       string    `json:"name"`
	UID        types.UID `json:"uid"`
}

func (id identity) String() string {
	return describeAs(id.Kind, client.ObjectKey{Namespace: id.Namespace, Name: id.Name})
}

// succeeds reports whether id has taken the name of other, which is thus gone.
func (id identity) succeeds(other identity) bool {
	groupKind := func(id identity) schema.GroupKind {
		return schema.FromAPIVersionAndKind(id.APIVersion, id.Kind).GroupKind()
	}
	return id.UID != other.UID && id.Name == other.Name && id.Namespace == other.Namespace && groupKind(id) == groupKind(other)
}

func parseIdentity(annotation string) (identity, bool) {
	var id identity
	return id, json.Unmarshal([]byte(annotation), &id) == nil && id.UID != "" && id.Kind != "" && id.Name != ""
}

// canOwn reports whether an object in the namespace may refer to the owner.
func (r *run) canOwn(namespace string) bool {
	return r.owner.GetNamespace() == "" || r.owner.GetNamespace() == namespace
}

func (r *run) refersToOwner(ref metav1.OwnerReference) bool {
	return ref.UID == r.ownerMemory.identity.UID
}

func (r *run) isReferencedBy(obj client.Object) bool {
	return slices.ContainsFunc(obj.GetOwnerReferences(), r.refersToOwner)
}

// owns reports whether this workflow applied obj for this owner, and no other
// controller has taken it since. A label alone does not show that: controllers copy
// labels to objects of their own.
func (r *run) owns(obj client.Object) bool {
	controller := metav1.GetControllerOfNoCopy(obj)
	if controller != nil && !r.refersToOwner(*controller) {
		return false
	}
	uid := r.ownerMemory.identity.UID
	if id, ok := parseIdentity(obj.GetAnnotations()[r.flow.marks.owner]); ok {
		return id.UID == uid
	}
	return obj.GetLabels()[r.flow.marks.ownerUID] == string(uid)
}

// referenced reports whether the member is to have an owner reference.
func (m *member) referenced() bool { return m.cleanup != Retain && m.canOwn(m.key.Namespace) }

// stamp marks body as the step's.
func (m *member) stamp(body *unstructured.Unstructured) {
	marks, id := &m.flow.marks, m.ownerMemory.identity
	body.SetNamespace(m.key.Namespace)
	body.SetLabels(with(with(body.GetLabels(), marks.ownerUID, string(id.UID)), marks.step, m.name))
	encoded, _ := json.Marshal(id) // Strings always encode.
	annotations := with(body.GetAnnotations(), marks.owner, string(encoded))
	if m.cleanup == Retain {
		annotations[marks.retained] = "true"
	}
	body.SetAnnotations(annotations)
	// Authors often set the reference from habit.
	references := slices.DeleteFunc(body.GetOwnerReferences(), func(ref metav1.OwnerReference) bool {
		return m.refersToOwner(ref) || ref.UID == m.owner.GetUID()
	})
	if m.referenced() {
		references = append(references, metav1.OwnerReference{
			APIVersion: id.APIVersion, Kind: id.Kind, Name: id.Name, UID: id.UID, Controller: new(true), BlockOwnerDeletion: new(true),
		})
	}
	if len(references) == 0 {
		references = nil
	}
	body.SetOwnerReferences(references)
}

// objection says why the step may not apply to live. It is nil if it may.
func (m *member) objection(ctx context.Context, live client.Object) (*condition.Verdict, error) {
	self := m.ownerMemory.identity
	if m.owns(live) {
		if other := live.GetLabels()[m.flow.marks.step]; other != m.name && m.wantedBy(other, m.kind, m.key) {
			// That may have ended in this very pass, so it is no failure.
			return new(pending(fmt.Sprintf("step %s declares it too: leave it to one step", other))), nil
		}
		return nil, nil
	}
	controller := metav1.GetControllerOfNoCopy(live)
	if controller != nil && !m.refersToOwner(*controller) {
		other := identity{APIVersion: controller.APIVersion, Kind: controller.Kind, Namespace: self.Namespace, Name: controller.Name, UID: controller.UID}
		switch {
		case !self.succeeds(other) || !m.canOwn(m.key.Namespace):
			return new(failed(fmt.Sprintf("it is controlled by %s %s: use another name, or remove that owner reference and Adopt it",
				other.Kind, other.Name))), nil
		case !m.adopt:
			return new(pending("it belongs to a deleted owner of the same name, and is yet to be garbage collected")), nil
		}
	}

	leftBy := ""
	annotations := live.GetAnnotations()
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		workflow, isClaim := strings.CutSuffix(key, ownerSuffix)
		other, ok := parseIdentity(annotations[key])
		if !isClaim || !ok {
			continue
		}
		alive := other.UID == self.UID
		if !alive && !self.succeeds(other) {
			if !m.adopt {
				return new(failed(fmt.Sprintf("it belongs to %s: use another name, or Adopt it once that is gone", other))), nil
			}
			found, err := m.lookUpOwner(ctx, other)
			if err != nil {
				return nil, err
			}
			alive = found != nil
		}
		if alive {
			// Nothing here watches that owner.
			m.wake(recheckAfter)
			return new(failed(fmt.Sprintf("it belongs to workflow %s of %s: use another name", workflow, other))), nil
		}
		leftBy = other.String()
	}

	mine := m.memory.objects[m.key].uid
	switch {
	case m.adopt,
		controller != nil,                   // The operator made it before it used a workflow.
		mine != "" && mine == live.GetUID(): // Its marks have been stripped.
		return nil, nil
	case leftBy != "":
		return new(failed(fmt.Sprintf("it was left by an earlier %s: delete it, or Adopt it in the step", leftBy))), nil
	}
	return new(failed("it already exists, and this workflow did not create it: delete it, use another name, or Adopt it in the step")), nil
}
