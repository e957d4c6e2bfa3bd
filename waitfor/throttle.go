package waitfor

import (
	"time"

	"github.com/kubewait/kubewait/internal/status"
	"github.com/kubewait/kubewait/reschedule"
)

// Each write causes a reconcile, so a check whose answer differs every time would
// loop. Writes that move no wait forward are therefore spaced out.
const (
	// quietPeriod is the least time from a write to one that may be postponed.
	quietPeriod = 30 * time.Second
	// freeFlips is how many flips in quick succession are written at once.
	freeFlips = 3
)

// weight is how much a write matters.
type weight uint8

const (
	// textOnly changes the words of messages.
	textOnly weight = iota
	// flip also goes between Waiting and CheckFailed, as a flaky service causes.
	flip
	substantial
)

type throttle struct {
	lastWrite time.Time
	flips     uint8
	// resting is set after a write of text alone. The next text then waits for a
	// reconcile that comes anyway, unless a watched object changes.
	resting bool
}

func (p *Pass) weigh(changes []status.Change, observe bool) weight {
	if observe {
		return substantial
	}
	w := textOnly
	for _, change := range changes {
		stored := p.stored.Find(change.Type)
		have, _ := reschedule.ProgressOf(stored)
		want, _ := reschedule.ProgressOf(change.Condition)
		switch {
		case change.Remove, have != want, stored.ObservedGeneration != change.ObservedGeneration:
			return substantial
		case stored.Reason == change.Reason && stored.Status == change.Status:
		case stored.Reason != change.Reason && inProgress(stored.Reason) && inProgress(change.Reason):
			w = flip
		default:
			return substantial
		}
	}
	return w
}

// postpone reports whether it is too soon for a write, and sees to it that the
// write is made later.
func (p *Pass) postpone(w weight) bool {
	if w == substantial {
		return false
	}
	m, hub := p.memory, p.waiter.hub.Load()
	woken := hub != nil && hub.TakeWoken(&m.subscriber)
	m.mu.Lock()
	defer m.mu.Unlock()
	t := &m.throttle
	left := quietPeriod - time.Since(t.lastWrite)
	if t.lastWrite.IsZero() || left <= 0 {
		t.flips = 0
		return false
	}
	if w == flip && t.flips < freeFlips {
		return false
	}
	if t.resting = t.resting && !woken; !t.resting {
		p.waiter.Notify(m.subscriber.Key, left)
	}
	return true
}

func (p *Pass) noteWrite(w weight) {
	p.memory.mu.Lock()
	defer p.memory.mu.Unlock()
	t := throttle{lastWrite: time.Now(), resting: w == textOnly}
	if w == flip {
		t.flips = p.memory.throttle.flips + 1
	}
	p.memory.throttle = t
}
