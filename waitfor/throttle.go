package waitfor

import (
	"time"

	"github.com/kubewait/kubewait/internal/status"
	"github.com/kubewait/kubewait/reschedule"
)

// textInterval is the least time from a write to one that changes only text. Each
// write causes a reconcile, so a message that differs every time would loop.
const textInterval = 30 * time.Second

type throttle struct {
	lastWrite time.Time
	// resting is set after a write of text alone. The next text then waits for a
	// reconcile that comes anyway, unless a watched object changes.
	resting bool
}

// onlyText reports whether the changes leave all as stored but the words of messages.
func (p *Pass) onlyText(changes []status.Change) bool {
	for _, change := range changes {
		stored := p.stored.Find(change.Type)
		have, _ := reschedule.ProgressOf(stored)
		want, _ := reschedule.ProgressOf(change.Condition)
		stored.Message = change.Message
		if change.Remove || have != want || !status.Same(stored, change.Condition) {
			return false
		}
	}
	return true
}

// deferText reports whether it is too soon to write text, and sees to it that it
// is written later.
func (p *Pass) deferText() bool {
	m := p.memory
	hub := p.waiter.hub.Load()
	woken := hub != nil && hub.TakeWoken(&m.subscriber)
	m.mu.Lock()
	defer m.mu.Unlock()
	left := textInterval - time.Since(m.throttle.lastWrite)
	if m.throttle.lastWrite.IsZero() || left <= 0 {
		return false
	}
	if m.throttle.resting = m.throttle.resting && !woken; !m.throttle.resting {
		p.waiter.Notify(m.subscriber.Key, left)
	}
	return true
}

func (p *Pass) noteWrite(onlyText bool) {
	p.memory.mu.Lock()
	defer p.memory.mu.Unlock()
	p.memory.throttle = throttle{lastWrite: time.Now(), resting: onlyText}
}
