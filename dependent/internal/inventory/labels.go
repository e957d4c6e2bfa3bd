package inventory

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Labels are the keys of those that name an object's owner, by UID, and its step.
type Labels struct{ Owner, Step string }

// newItem returns nil for nil.
func (l Labels) newItem(obj client.Object) *Item {
	if obj == nil {
		return nil
	}
	return &Item{
		Key: client.ObjectKeyFromObject(obj), Version: obj.GetResourceVersion(), Step: obj.GetLabels()[l.Step],
		owners: l.ownersOf(obj), whole: obj,
	}
}

// ownersOf returns the UIDs under which the objects are found: that of the label, and that of the
// controller, which differs when the owner has been moved to another cluster. An object may be nil.
func (l Labels) ownersOf(objects ...client.Object) []types.UID {
	var owners []types.UID
	add := func(uid types.UID) {
		if uid != "" && !slices.Contains(owners, uid) {
			owners = append(owners, uid)
		}
	}
	for _, obj := range objects {
		if obj == nil {
			continue
		}
		add(types.UID(obj.GetLabels()[l.Owner]))
		if controller := metav1.GetControllerOfNoCopy(obj); controller != nil {
			add(controller.UID)
		}
	}
	return owners
}
