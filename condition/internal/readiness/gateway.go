package readiness

import (
	"cmp"

	"github.com/kubewait/kubewait/condition/internal/view"
)

// accepted judges the Accepted condition of a Gateway API object. It is Failed only for the reasons that
// blame the object's own spec. The others, such as NoMatchingParent, pass when another object arrives.
func (r *resource) accepted(conditions view.Value) Verdict {
	v := r.require(conditions, "Accepted")
	switch v.Reason {
	case "Invalid", "Unsupported", "UnsupportedAddress", "UnsupportedValue", "UnsupportedProtocol", "IncompatibleFilters":
		v.State = Failed
	}
	return v
}

// gatewayFaults looks for a fault in the conditions of a listener or of a route's parent. An absent entry is
// no fault, because an implementation may leave these out.
func (r *resource) gatewayFaults(conditions view.Value) Verdict {
	for item := range conditions.Items {
		var healthy bool
		e := entryOf(item)
		switch e.conditionType {
		case "Accepted", "Programmed", "ResolvedRefs":
			healthy = e.isTrue()
		case "Conflicted", "PartiallyInvalid":
			healthy = !e.isTrue()
		default:
			continue
		}
		if observed, behind := item.Behind(r.Generation); behind {
			return stale("condition "+e.conditionType, observed, r.Generation)
		}
		if !healthy {
			return e.verdict(Pending)
		}
	}
	return isReady
}

func gatewayClassReady(r resource) Verdict { return r.accepted(r.status.Get("conditions")) }

func gatewayReady(r resource) Verdict {
	conditions := r.status.Get("conditions")
	if v := r.accepted(conditions); v.State != Met {
		return v
	}
	if v := r.require(conditions, "Programmed"); v.State != Met {
		return v
	}
	if e := findEntry(conditions, "ResolvedRefs"); e.isFalse() {
		return e.verdict(Pending)
	}
	for listener := range r.status.Get("listeners").Items {
		if v := r.gatewayFaults(listener.Get("conditions")); v.State != Met {
			return inPart("listener", listener.Str("name"), v)
		}
	}
	return isReady
}

// routeReady judges a route, which is Met when every parent that its spec names has accepted it. It ignores
// the entries that controllers leave behind for parents that the spec no longer names.
func routeReady(r resource) Verdict {
	refs, parents := r.Get("spec").Get("parentRefs"), r.status.Get("parents")
	if refs.Len() == 0 && parents.Len() == 0 {
		return Verdict{Pending, "NoParents", "is attached to no parent: set spec.parentRefs"}
	}
	if refs.Len() == 0 { // a default Gateway may have claimed it
		for parent := range parents.Items {
			if v := r.parentReady(parent); v.State != Met {
				return v
			}
		}
	}
	namespace := r.Get("metadata").Str("namespace")
	for ref := range refs.Items {
		want, reported := parentOf(ref, namespace), false
		for parent := range parents.Items {
			if parentOf(parent.Get("parentRef"), namespace) != want {
				continue
			}
			if v := r.parentReady(parent); v.State != Met {
				return v
			}
			reported = true
		}
		if !reported {
			return Verdict{Unknown, "NotReported", "parent " + want.name + " has not reported on it yet"}
		}
	}
	return met("is accepted by every parent")
}

// parentReady judges one item of a route's status.parents.
func (r *resource) parentReady(parent view.Value) Verdict {
	conditions := parent.Get("conditions")
	v := r.accepted(conditions)
	if v.State == Met {
		v = r.gatewayFaults(conditions)
	}
	if v.State != Met {
		return inPart("parent", parent.Get("parentRef").Str("name"), v)
	}
	return v
}

// parentRef is a route's reference to a parent with its defaults filled in, so that two can be compared with
// ==.
type parentRef struct {
	group, kind, namespace, name, section string
	port                                  int64
}

func parentOf(ref view.Value, namespace string) parentRef {
	group := gatewayGroup
	if explicit := ref.Get("group"); explicit.Exists() {
		group = explicit.Text()
	}
	return parentRef{
		group, cmp.Or(ref.Str("kind"), "Gateway"), cmp.Or(ref.Str("namespace"), namespace),
		ref.Str("name"), ref.Str("sectionName"), ref.Int("port"),
	}
}
