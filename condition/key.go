package condition

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewait/kubewait/internal/conditionkey"
)

// The Key methods let waits with equal conditions share one evaluation of an object. So a key
// must hold every field that its condition's Evaluate reads. The order of members and of wanted
// values is kept, because it shows in the message.

func (ready) Key() conditionkey.Key   { return "Ready" }
func (exists) Key() conditionkey.Key  { return "Exists" }
func (deleted) Key() conditionkey.Key { return "Deleted" }

func (*function[T]) Key() conditionkey.Key { return conditionkey.None }

func (b *invalidCondition) Key() conditionkey.Key { return conditionkey.New("Invalid", b.err.Error()) }
func (n *negation) Key() conditionkey.Key         { return conditionkey.Combine("Not", n.inner) }
func (c *combination) Key() conditionkey.Key      { return conditionkey.Combine(c.name, c.members...) }

func (s *statusCondition) Key() conditionkey.Key {
	return conditionkey.New("Status", s.conditionType, s.want)
}

func (f *fieldCondition) Key() conditionkey.Key {
	name := "Field"
	if f.kubectlRules {
		name = "KubectlField"
	}
	return conditionkey.New(name, append([]string{f.path.text}, f.want...)...)
}

func (a *anyGeneration) Key() conditionkey.Key {
	return conditionkey.Combine("IgnoreGeneration", a.inner)
}

func (b *byKind) Key() conditionkey.Key {
	keys := make([]string, 0, 3*len(b.rules))
	for _, rule := range b.rules {
		key, ok := conditionkey.Of(rule.condition)
		if !ok {
			return conditionkey.None
		}
		keys = append(keys, rule.kind.Group, rule.kind.Kind, key)
	}
	return conditionkey.New("ReadyByKind", keys...)
}

// The AsksForReadyPods methods implement [conditionkey.PodReadiness].

func (ready) AsksForReadyPods(conditionkey.Key) bool { return true }

func (c *combination) AsksForReadyPods(conditionkey.Key) bool {
	asks := func(member Condition) bool { return conditionkey.AsksForReadyPods(member) }
	return c.name == "All" && slices.ContainsFunc(c.members, asks)
}

func (b *byKind) AsksForReadyPods(conditionkey.Key) bool {
	return !slices.ContainsFunc(b.rules, func(rule kindRule) bool {
		return rule.appliesTo(schema.GroupKind{Kind: "Pod"}) && !conditionkey.AsksForReadyPods(rule.condition)
	})
}
