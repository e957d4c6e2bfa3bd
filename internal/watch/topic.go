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

// A topic has all the interests in one target, and lasts as long as they do. The index's lock guards it.
type topic struct {
	target
	kind      *kind
	interests []*interest
	// filter is nil for an object.
	filter *filter
	// crowd is nil unless the interests have been judged alike since one was last renewed or removed.
	crowd *crowd
}

// filter is how the events of a selection find its topic.
type filter struct {
	selector labels.Selector
	links    []link[*topic]
}

// topicOf makes the topic if there is none. selector is nil for an object.
func (k *kind) topicOf(what target, selector labels.Selector) *topic {
	t := k.topics[what]
	if t == nil {
		t = &topic{target: what, kind: k}
		k.topics[what] = t
		if selector != nil {
			t.filter = &filter{selector, k.selections.link(t, k.selections.emptiest(what.namespace, selector)...)}
		}
	}
	return t
}

// find returns the interest of s whose tracker is named as like is, or nil. Both t and like may be nil.
func (t *topic) find(s *Subscriber, like *tracker) *interest {
	if t == nil {
		return nil
	}
	shorter := t.interests
	if len(s.interests) < len(shorter) {
		shorter = s.interests
	}
	i := slices.IndexFunc(shorter, func(in *interest) bool {
		return in.subscriber == s && in.topic == t && in.tracker.hasNameOf(like)
	})
	if i < 0 {
		return nil
	}
	return shorter[i]
}

func (t *topic) add(in *interest) {
	in.topic, in.position = t, int32(len(t.interests))
	t.interests = append(t.interests, in)
}

func (t *topic) remove(in *interest) {
	last := len(t.interests) - 1
	t.interests[in.position], t.interests[last].position = t.interests[last], in.position
	t.interests[last], in.topic = nil, nil
	t.interests, t.crowd = t.interests[:last], nil
	if last > 0 {
		return
	}
	delete(t.kind.topics, t.target)
	if t.filter != nil {
		t.kind.selections.unlink(t.filter.links)
	}
}
