package watch

import (
	"sync"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/kube"
)

// event is one change of an object, with the verdicts that have been reached on it.
type event struct {
	// object has its kind set, as that of a read has. It is nil for a deletion.
	object client.Object
	key    client.ObjectKey

	mu       sync.Mutex
	verdicts map[string]condition.Verdict
}

// version is empty for a deletion.
func (e *event) version() string {
	if e.object == nil {
		return ""
	}
	return e.object.GetResourceVersion()
}

// verdict judges the event's object, once for all conditions that have the same key.
func (e *event) verdict(c *keyedCondition) condition.Verdict {
	if c.key == "" {
		return c.Evaluate(e.object)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	verdict, known := e.verdicts[c.key]
	if !known {
		if e.verdicts == nil {
			e.verdicts = map[string]condition.Verdict{}
		}
		verdict = c.Evaluate(e.object)
		e.verdicts[c.key] = verdict
	}
	return verdict
}

// delivery is one event on its way to the subscriptions. The index's lock is held meanwhile.
type delivery struct {
	kind *kind
	key  client.ObjectKey
	// current is nil for a deletion.
	current client.Object
	// event is made when a tracker first needs it.
	event *event
	// toJudge has the trackers that no goroutine is working on yet.
	toJudge []*tracker
}

// toSubscriptionLocked wakes the subscription's owner, or lets its tracker decide whether to.
func (d *delivery) toSubscriptionLocked(sub *subscription) {
	t := sub.tracker
	if t == nil {
		d.kind.index.wakeOnceLocked(sub)
		return
	}
	if t.takeEventLocked(d.asEvent()) {
		d.toJudge = append(d.toJudge, t)
	}
}

func (d *delivery) asEvent() *event {
	if d.event == nil {
		d.event = &event{object: d.current, key: d.key}
		if d.current != nil && d.current.GetObjectKind().GroupVersionKind().Empty() {
			d.event.object = kube.WithKind(shallowCopy(d.current), d.kind.gvk)
		}
	}
	return d.event
}

// toObjectTopicLocked delivers to the subscriptions to the object itself, and reports whether one reads it from the
// cache.
func (d *delivery) toObjectTopicLocked() (isRead bool) {
	t := d.kind.topics[target{d.key.Namespace, d.key.Name}]
	if t == nil {
		return false
	}
	if t.sharedVerdicts != nil && !detectSafely(t.sharedVerdicts, d.asEvent()).verdict {
		return true
	}
	for _, sub := range t.subscriptions {
		if sub.sharedReply == nil {
			d.toSubscriptionLocked(sub)
			isRead = d.current != nil
		} else if d.current != nil { // A deletion may only mean that the cache's selector has lost it.
			sub.sharedReply.objectChangedLocked(d.current.GetResourceVersion(), false)
		}
	}
	t.sharedVerdicts = sharedVerdictsLocked(t.subscriptions, d.event)
	return isRead
}

// toSelectionTopicLocked delivers to the subscriptions that read a selection from the cache, and reports whether
// there is one.
func (d *delivery) toSelectionTopicLocked(t *topic) (isRead bool) {
	for _, sub := range t.subscriptions {
		if sub.sharedReply == nil || sub.sharedReply.members.usesCache {
			d.toSubscriptionLocked(sub)
			isRead = true
		}
	}
	return isRead
}

// startJudging has the events that were queued judged off the informer's goroutine.
func (d *delivery) startJudging() {
	if len(d.toJudge) > 0 {
		go judgeAll(d.toJudge)
	}
}

// cacheChanged wakes the owners that wait on an object of the informer. old is nil for a
// creation, and current for a deletion. It reports whether any of them reads current from
// the cache, and whether it is new to one of those.
func (k *kind) cacheChanged(old, current client.Object) (isRead, isNew bool) {
	latest, version := old, ""
	if current != nil {
		latest, version = current, current.GetResourceVersion()
	}
	d := delivery{kind: k, key: client.ObjectKeyFromObject(latest), current: current}
	k.index.mu.Lock()
	defer k.index.mu.Unlock()
	defer d.startJudging()

	isRead = d.toObjectTopicLocked()
	if len(k.selections) > 0 {
		k.reported.note(d.key, version)
	}
	selects := func(t *topic, obj client.Object) bool {
		return obj != nil && t.filter.selector.Matches(labels.Set(obj.GetLabels()))
	}
	if current != nil {
		k.selections.eachSelecting(d.key.Namespace, current.GetLabels(), func(t *topic) {
			if selects(t, current) && d.toSelectionTopicLocked(t) {
				isRead, isNew = true, isNew || !selects(t, old)
			}
		})
	}
	if old != nil && (current == nil || !labels.Equals(old.GetLabels(), current.GetLabels())) {
		k.selections.eachSelecting(d.key.Namespace, old.GetLabels(), func(t *topic) {
			if selects(t, old) && !selects(t, current) {
				d.toSelectionTopicLocked(t)
			}
		})
	}
	return isRead, isRead && (isNew || old == nil || old.GetUID() != current.GetUID())
}
