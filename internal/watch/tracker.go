package watch

import (
	"sync"
	"time"
)

const (
	// maxBacklog is how many events may wait for one Judge. With more, its owner is woken.
	maxBacklog = 16384
	// slowJudge is how long events wait for their Judges before their owners are woken.
	slowJudge = 250 * time.Millisecond
	// messageAge is how long an owner may go on showing a message that has changed.
	messageAge = 30 * time.Second
)

// Tracker follows the events after one read, and has a [Judge] look at each, in order
// and off the informer's goroutine. Whenever it is in doubt, it wakes the owner.
//
// Register it before the read. Then call Start, or else Abandon.
type Tracker struct {
	// Name tells an owner's trackers of one object apart.
	Name string
	// VerdictOnly wakes the owner only for an event that changes the verdict.
	VerdictOnly bool
	// UntilMet abandons the Tracker if the read was met.
	UntilMet bool
	// NoticeBreaks goes on judging after the owner has been woken, for [Tracker.SawBreak].
	NoticeBreaks bool

	index    *Index
	interest *interest

	// judging is held while the Judge runs. It is taken before the index's lock.
	judging sync.Mutex

	// The index's lock guards the rest.
	judge   Judge
	backlog []*Event
	// scheduled is set while a goroutine is bound to empty the backlog.
	scheduled bool
	// abandoned is set if events are no longer judged. unjudged then counts them.
	abandoned bool
	unjudged  int
	sawBreak  bool
	// refreshing is set once a timer will bring the owner back for a new message.
	refreshing bool
}

func (t *Tracker) prefix() string {
	if t == nil {
		return ""
	}
	return t.Name + "/"
}

// HandOver abandons t, and returns a Tracker like it, for a read that turns to another
// stream of events. It returns nil for nil.
func (t *Tracker) HandOver() *Tracker {
	if t == nil {
		return nil
	}
	t.Abandon()
	return &Tracker{Name: t.Name, NoticeBreaks: t.NoticeBreaks, abandoned: true}
}

// Start sets the Judge, which knows what the read has found. isMet is whether
// that was met. It does nothing on a Tracker that is nil or abandoned.
func (t *Tracker) Start(judge Judge, isMet bool) {
	if t == nil || t.index == nil {
		return
	}
	if t.UntilMet && isMet {
		t.Abandon()
	}
	t.index.mu.Lock()
	defer t.index.mu.Unlock()
	t.sawBreak = t.sawBreak || !isMet
	if t.abandoned {
		return
	}
	if t.judge = judge; t.schedule() {
		go judgeAll([]*Tracker{t})
	}
}

// Abandon makes every event wake the owner, as without a Tracker. It does nothing on
// a Tracker that is nil or started.
func (t *Tracker) Abandon() {
	if t == nil || t.index == nil {
		return
	}
	t.index.mu.Lock()
	defer t.index.mu.Unlock()
	if t.judge != nil || t.abandoned {
		return
	}
	t.abandoned, t.unjudged, t.backlog = true, len(t.backlog), nil
	if t.unjudged > 0 {
		t.wakeOwner()
	}
}

// SawBreak reports whether the subject may have been unmet at the read, or at any time
// since. Call it once the Tracker has been replaced. A nil Tracker has seen none.
func (t *Tracker) SawBreak() bool {
	if t == nil {
		return false
	}
	t.judgeBacklog()
	t.index.mu.Lock()
	defer t.index.mu.Unlock()
	// The next read judges the last version. Any before it has gone unjudged.
	return t.sawBreak || t.unjudged > 1
}

// accept reports whether the event will be judged. It is called with the index's lock held.
func (t *Tracker) accept(e *Event) bool {
	if len(t.backlog) == maxBacklog {
		t.loseTrack()
	}
	if t.abandoned {
		t.unjudged++
		return false
	}
	if worthJudging := t.VerdictOnly && t.interest.armed || t.NoticeBreaks && !t.sawBreak; !worthJudging {
		return false
	}
	t.backlog = append(t.backlog, e)
	return true
}

// schedule reports whether the caller must see to the backlog. It is called with the
// index's lock held.
func (t *Tracker) schedule() bool {
	if t.scheduled || t.judge == nil || len(t.backlog) == 0 {
		return false
	}
	t.scheduled = true
	return true
}

// loseTrack is called with the index's lock held.
func (t *Tracker) loseTrack() {
	t.abandoned, t.sawBreak, t.backlog = true, true, nil
}

// wakeOwner is called with the index's lock held.
func (t *Tracker) wakeOwner() {
	if t.interest.tracker == t {
		t.index.fire(t.interest)
	}
}

// judgeAll empties the backlogs. A slow Judge delays its own owner and those behind it
// by slowJudge at most: they are then woken to look for themselves.
func judgeAll(trackers []*Tracker) {
	overdue := time.AfterFunc(slowJudge, func() {
		index := trackers[0].index
		index.mu.Lock()
		defer index.mu.Unlock()
		for _, t := range trackers {
			if t.scheduled {
				t.wakeOwner()
			}
		}
	})
	defer overdue.Stop()
	for _, t := range trackers {
		t.judgeBacklog()
	}
}

func (t *Tracker) judgeBacklog() {
	t.judging.Lock()
	defer t.judging.Unlock()
	for {
		judge, events := t.takeBacklog()
		if len(events) == 0 {
			return
		}
		for _, e := range events {
			if change := judgeSafely(judge, e); change != (Change{}) {
				t.note(change)
			}
		}
	}
}

func (t *Tracker) takeBacklog() (Judge, []*Event) {
	t.index.mu.Lock()
	defer t.index.mu.Unlock()
	if t.judge == nil {
		return nil, nil
	}
	events := t.backlog
	t.backlog, t.scheduled = nil, len(events) > 0
	return t.judge, events
}

// judgeSafely leaves a panic to the owner's reconcile, which will meet and report it.
func judgeSafely(judge Judge, e *Event) (change Change) {
	defer func() {
		if recover() != nil {
			change = Change{Verdict: true, Break: true}
		}
	}()
	return judge.See(e)
}

func (t *Tracker) note(change Change) {
	t.index.mu.Lock()
	defer t.index.mu.Unlock()
	isNewBreak := t.NoticeBreaks && change.Break && !t.sawBreak
	t.sawBreak = t.sawBreak || change.Break
	switch in := t.interest; {
	case change.Verdict || isNewBreak:
		t.wakeOwner()
	case change.Message && !t.refreshing && in.armed && in.tracker == t:
		t.refreshing, in.subscriber.woken = true, true
		t.index.wake(in.subscriber.Key, messageAge)
	}
}
