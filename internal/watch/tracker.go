package watch

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/conditionkey"
)

const (
	// maxBacklog is how many events may wait to be judged for one tracker. With more, its owner is woken.
	// It also bounds the objects whose unjudged changes the tracker keeps.
	maxBacklog = 16384
	// maxJudgingDelay is how long events wait to be judged before their owners are woken.
	maxJudgingDelay = 250 * time.Millisecond
	// messageAge is how long an owner may go on showing a message that has changed.
	messageAge = 30 * time.Second
)

// Tracking says what is done with the events after a read. With none of it, each wakes the owner.
type Tracking struct {
	// VerdictOnly wakes the owner only for an event that changes the verdict.
	VerdictOnly bool
	// UntilMet has every event wake the owner if the read was met.
	UntilMet bool
	// NoticeBreaks goes on judging after the owner has been woken, for the next read's SawBreak.
	NoticeBreaks bool
}

// tracker judges the events after one read in order, and wakes the owner for those that matter. A user's condition
// is judged off the informer's goroutine. Whenever the tracker is in doubt, it wakes the owner.
type tracker struct {
	Tracking
	// name tells an owner's trackers of one object apart.
	name         string
	condition    keyedCondition
	index        *Index
	subscription *subscription

	// judging is held while the detector runs outside the index's lock, and is taken before that.
	judging sync.Mutex

	// detector is nil until the read has ended.
	detector changeDetector
	backlog  []*event
	// isBacklogClaimed is set while a goroutine is bound to empty the backlog.
	isBacklogClaimed bool
	// hasStoppedJudging is set if events are no longer judged.
	hasStoppedJudging bool
	// unjudgedVersions has the version to which each object has changed without the detector seeing it. That is
	// empty for one that is gone. unjudged counts such changes where the object or the version is not known.
	unjudgedVersions map[client.ObjectKey]string
	unjudged         int
	// metMembers has the members of a quorum that the read has found met.
	metMembers map[types.UID]bool
	sawBreak   bool
	// refreshing is set once a timer will bring the owner back for a new message.
	refreshing bool
}

// newTracker returns the tracker for a read, or nil if the query asks for no tracking.
func newTracker(q *Query) *tracker {
	if q.Tracking == (Tracking{}) {
		return nil
	}
	key, _ := conditionkey.Of(q.Condition)
	return &tracker{Tracking: q.Tracking, name: q.Name, condition: keyedCondition{q.Condition, key}}
}

// hasNameOf reports whether one tracker would replace the other. Either may be nil.
func (t *tracker) hasNameOf(other *tracker) bool {
	return t == nil && other == nil || t != nil && other != nil && t.name == other.name
}

// startLocked begins to judge events, once the read has ended. With a nil detector, every event wakes the owner.
func (t *tracker) startLocked(detector changeDetector, isMet bool) {
	t.sawBreak = t.sawBreak || !isMet
	if detector == nil || t.UntilMet && isMet {
		t.stopJudgingLocked()
	} else if !t.hasStoppedJudging {
		t.detector = detector
		if t.claimBacklogLocked() {
			go judgeAll([]*tracker{t})
		}
	}
}

// stopJudgingLocked has every event from now on wake the owner, those in the backlog included.
func (t *tracker) stopJudgingLocked() {
	if len(t.backlog) > 0 {
		t.wakeOwnerLocked()
	}
	for _, e := range t.backlog {
		t.noteUnjudgedLocked(e.key, e.version())
	}
	t.hasStoppedJudging, t.backlog = true, nil
}

// noteUnjudgedLocked keeps a change for the next read to judge. An object's second change is a break, since no read
// can show the version between the two. t may be nil.
func (t *tracker) noteUnjudgedLocked(key client.ObjectKey, version string) {
	if t == nil || !t.NoticeBreaks || t.sawBreak {
		return
	}
	earlier, hasChanged := t.unjudgedVersions[key]
	switch {
	case hasChanged && earlier != version, len(t.unjudgedVersions) == maxBacklog:
		t.sawBreak, t.unjudgedVersions = true, nil
	case t.unjudgedVersions == nil:
		t.unjudgedVersions = map[client.ObjectKey]string{key: version}
	default:
		t.unjudgedVersions[key] = version
	}
}

// markEventsMissedLocked stops the judging, and counts as a break, since events may have been missed. t may be nil.
func (t *tracker) markEventsMissedLocked() {
	if t != nil {
		t.hasStoppedJudging, t.sawBreak, t.backlog = true, true, nil
	}
}

// takeEventLocked judges the event or queues it. It reports whether the caller must have the backlog judged.
func (t *tracker) takeEventLocked(e *event) bool {
	if len(t.backlog) == maxBacklog {
		t.markEventsMissedLocked()
	}
	if t.hasStoppedJudging || !t.VerdictOnly {
		t.wakeOwnerLocked()
	}
	isWorthJudging := t.VerdictOnly && t.subscription.armed || t.NoticeBreaks && !t.sawBreak
	switch {
	case t.hasStoppedJudging:
		t.noteUnjudgedLocked(e.key, e.version())
	case !isWorthJudging:
	case t.judgesAtOnceLocked():
		t.noteChangeLocked(detectSafely(t.detector, e))
	default:
		t.backlog = append(t.backlog, e)
		return t.claimBacklogLocked()
	}
	return false
}

// judgesAtOnceLocked reports whether an event can be judged under the index's lock. That is so for a built-in
// condition, which is quick, if no earlier event is waiting.
func (t *tracker) judgesAtOnceLocked() bool {
	return t.condition.key != "" && t.detector != nil && !t.isBacklogClaimed
}

// claimBacklogLocked reports whether the caller is now the one that must have the backlog judged.
func (t *tracker) claimBacklogLocked() bool {
	if t.isBacklogClaimed || t.detector == nil || len(t.backlog) == 0 {
		return false
	}
	t.isBacklogClaimed = true
	return true
}

// noteChangeLocked wakes the owner at once for a new verdict or a break, and later for a new message.
func (t *tracker) noteChangeLocked(c change) {
	isNewBreak := t.NoticeBreaks && c.isBreak && !t.sawBreak
	t.sawBreak = t.sawBreak || c.isBreak
	switch sub := t.subscription; {
	case c.verdict || isNewBreak:
		t.wakeOwnerLocked()
	case c.message && !t.refreshing && sub.armed && sub.tracker == t:
		t.refreshing, sub.subscriber.woken = true, true
		t.index.wake(sub.subscriber.Key, messageAge)
	}
}

func (t *tracker) wakeOwnerLocked() {
	if t.subscription.tracker == t {
		t.index.wakeOnceLocked(t.subscription)
	}
}

// hasSeenBreak reports whether the subject may have been unmet at the read, or at any time since. It is for a
// tracker that the next read has replaced. t may be nil.
func (t *tracker) hasSeenBreak() bool {
	if t == nil || !t.NoticeBreaks {
		return false
	}
	t.judgeBacklog()
	t.index.mu.Lock()
	defer t.index.mu.Unlock()
	// The next read judges each object's last version. A change of an unknown object may be the second of any.
	return t.sawBreak || t.unjudged > 1 || t.unjudged == 1 && len(t.unjudgedVersions) > 0
}

// judgeAll empties the trackers' backlogs. A slow condition delays its own owner and those behind it by
// maxJudgingDelay at most: they are then woken to look for themselves.
func judgeAll(trackers []*tracker) {
	overdue := time.AfterFunc(maxJudgingDelay, func() {
		index := trackers[0].index
		index.mu.Lock()
		defer index.mu.Unlock()
		for _, t := range trackers {
			if t.isBacklogClaimed {
				t.wakeOwnerLocked()
			}
		}
	})
	defer overdue.Stop()
	for _, t := range trackers {
		t.judgeBacklog()
	}
}

// judgeBacklog judges the queued events in order.
func (t *tracker) judgeBacklog() {
	t.judging.Lock()
	defer t.judging.Unlock()
	t.index.mu.Lock()
	defer t.index.mu.Unlock()
	for t.detector != nil && len(t.backlog) > 0 {
		next := t.backlog[0]
		t.backlog = t.backlog[1:]
		t.index.mu.Unlock()
		c := detectSafely(t.detector, next)
		t.index.mu.Lock()
		t.noteChangeLocked(c)
	}
	t.backlog, t.isBacklogClaimed = nil, false
}

// detectSafely takes a condition's panic for a change. The owner's reconcile will meet the panic again, and report
// it.
func detectSafely(detector changeDetector, e *event) (c change) {
	defer func() {
		if recover() != nil {
			c = change{verdict: true, isBreak: true}
		}
	}()
	return detector.detect(e)
}
