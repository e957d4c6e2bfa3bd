package condition

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition/internal/view"
)

// ReadyByKind judges an object with the rule for its group and kind, and with
// [Ready] if there is none. A rule replaces all of Ready, also its check that the
// object is not terminating. A missing object has no kind, and is Unknown.
//
// A custom Go type with an empty TypeMeta does not tell its group, so it gets the
// rule for a custom kind of its type's name. If there are several, it is Failed.
//
// The map is copied. The result can be compared with ==.
func ReadyByKind(rules map[schema.GroupKind]Condition) Condition {
	kinds := slices.SortedFunc(maps.Keys(rules), func(a, b schema.GroupKind) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Group, b.Group))
	})
	b := &byKind{}
	for _, kind := range kinds {
		if err := cmp.Or(validateKind(kind), Validate(rules[kind])); err != nil {
			return &invalidCondition{fmt.Errorf("condition.ReadyByKind, rule for %q: %w", kind, err)}
		}
		b.rules = append(b.rules, kindRule{kind, rules[kind]})
	}
	return b
}

// validateKind refuses a group or kind that no object can have, because its rule would silently never apply.
func validateKind(kind schema.GroupKind) error {
	switch {
	case len(validation.IsDNS1035Label(strings.ToLower(kind.Kind))) > 0:
		return fmt.Errorf(`%q is not a kind: write it as in a manifest, such as "Deployment"`, kind.Kind)
	case kind.Group == "v1", kind.Group == "core":
		return fmt.Errorf("%q is not a group: leave Group empty for a core kind", kind.Group)
	case kind.Group != "" && len(validation.IsDNS1123Subdomain(kind.Group)) > 0:
		return fmt.Errorf(`%q is not a group: write the part of apiVersion before the slash, such as "apps"`, kind.Group)
	}
	return nil
}

// kindRule is one entry of the map that was passed to [ReadyByKind].
type kindRule struct {
	kind      schema.GroupKind
	condition Condition
}

type byKind struct{ rules []kindRule } // sorted by kind and group, so that String and Key are stable

func (b *byKind) String() string {
	rules := make([]string, len(b.rules))
	for i, rule := range b.rules {
		rules[i] = rule.kind.String() + ": " + rule.condition.String()
	}
	return "readyByKind(" + strings.Join(rules, ", ") + ")"
}

func (b *byKind) Evaluate(obj client.Object) Verdict {
	o, ok := view.Read(obj)
	if !ok {
		return notFound
	}
	var found *kindRule
	for i := range b.rules {
		rule := &b.rules[i]
		if !rule.appliesTo(o.GVK.GroupKind()) {
			continue
		}
		if found != nil {
			return Verdict{Failed, "AmbiguousKind", fmt.Sprintf(
				"the rules for both %s and %s could apply: set the object's apiVersion and kind", found.kind, rule.kind)}
		}
		found = rule
	}
	if found == nil {
		return ready{}.Evaluate(obj)
	}
	return evaluateMember(found.condition, obj)
}

// appliesTo reports whether the rule is for objects of this kind. An object that does not tell its group
// matches by kind alone, unless the rule is for a built-in group.
func (r *kindRule) appliesTo(kind schema.GroupKind) bool {
	if !strings.EqualFold(r.kind.Kind, kind.Kind) {
		return false
	}
	if kind.Group == view.UnknownGroup { // the Go types of built-in kinds tell their group
		return !view.IsBuiltInGroup(r.kind.Group)
	}
	return r.kind.Group == kind.Group
}
