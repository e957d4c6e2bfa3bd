package watch

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubewait/kubewait/internal/feed"
)

// target is an object or a selection.
type target struct {
	namespace string
	// text is an object's name, or a slash and the selectors. No name can hold a slash.
	text string
}

// scope returns the narrowest that has the target's objects.
func (t target) scope() feed.Scope {
	if strings.HasPrefix(t.text, "/") {
		return feed.Scope{Namespace: t.namespace}
	}
	return feed.Scope{Namespace: t.namespace, Name: t.text}
}

// overlaps reports whether the scope may have one of the target's objects.
func (t target) overlaps(s feed.Scope) bool { return s.Covers(t.scope()) || t.scope().Covers(s) }

// A topic has all the subscriptions to one target, and lasts as long as they do. The index's lock guards it.
type topic struct {
	target
	kind          *kind
	subscriptions []*subscription
	// filter is nil for an object.
	filter *filter
	// sharedVerdicts is dropped whenever a subscription is renewed or removed.
	sharedVerdicts *sharedVerdicts
}

// filter is how the events of a selection find its topic.
type filter struct {
	selector     labels.Selector
	indexEntries []indexEntry[*topic]
}

// topicLocked returns the target's topic, which it makes if there is none. selector is nil for an object.
func (k *kind) topicLocked(what target, selector labels.Selector) *topic {
	t := k.topics[what]
	if t == nil {
		t = &topic{target: what, kind: k}
		k.topics[what] = t
		if selector != nil {
			t.filter = &filter{selector, k.selections.add(t, k.selections.leastUsedKeys(what.namespace, selector)...)}
		}
	}
	return t
}

// findLocked returns the subscription of s whose tracker has the name of like, or nil. Both t and like may be nil.
func (t *topic) findLocked(s *Subscriber, like *tracker) *subscription {
	if t == nil {
		return nil
	}
	shorter := t.subscriptions
	if len(s.subscriptions) < len(shorter) {
		shorter = s.subscriptions
	}
	i := slices.IndexFunc(shorter, func(sub *subscription) bool {
		return sub.subscriber == s && sub.topic == t && sub.tracker.hasNameOf(like)
	})
	if i < 0 {
		return nil
	}
	return shorter[i]
}

func (t *topic) addLocked(sub *subscription) {
	sub.topic, sub.position = t, int32(len(t.subscriptions))
	t.subscriptions = append(t.subscriptions, sub)
}

func (t *topic) removeLocked(sub *subscription) {
	last := len(t.subscriptions) - 1
	t.subscriptions[sub.position], t.subscriptions[last].position = t.subscriptions[last], sub.position
	t.subscriptions[last], sub.topic = nil, nil
	t.subscriptions, t.sharedVerdicts = t.subscriptions[:last], nil
	if last > 0 {
		return
	}
	delete(t.kind.topics, t.target)
	if t.filter != nil {
		t.kind.selections.remove(t.filter.indexEntries)
	}
}
