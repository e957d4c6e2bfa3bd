package status

import (
	"time"

	"github.com/kubewait/kubewait/internal/decide"
)

// Each write causes a reconcile, so a check whose answer differs every time would
// loop. Writes that move no wait forward are therefore spaced out.
const (
	// quietPeriod is the least time from a write to one that may be postponed.
	quietPeriod = 30 * time.Second
	// maxDoublings bounds how far the timer for a message that never settles is put off.
	maxDoublings = 5
	// unthrottledRepeats is how many flips, or changes of the caller's fields, are written at once
	// in quick succession.
	unthrottledRepeats = 3
)

// Importance is how much a write matters.
type Importance uint8

// The importances, in rising order.
const (
	// Unneeded changes are saved only along with others.
	Unneeded Importance = iota
	// Wording changes the words of messages, or puts back what somebody keeps erasing.
	Wording
	// Flip goes back and forth, as a flaky service causes.
	Flip
	// callerFieldsLocked changes the caller's own status fields.
	callerFields
	// Substantial changes are saved at once.
	Substantial
)

var importances = [...]Importance{
	decide.NoChange: Unneeded, decide.TextChange: Wording, decide.Flip: Flip, decide.Progress: Substantial,
}

type throttle struct {
	lastWrite time.Time
	// repeats counts the flips and changes of the caller's fields in quick succession.
	repeats uint8
	// rewordings counts the writes of words alone since a watched object last changed.
	rewordings uint8
}

// postpone reports whether it is too soon for a write, and sees to it that the
// write is made later.
func (m *memory) postpone(importance Importance) bool {
	if importance == Substantial {
		return false
	}
	woken := m.store.Index.TakeWoken(&m.registration.Subscriber)
	m.mu.Lock()
	defer m.mu.Unlock()
	t := &m.throttle
	age := time.Since(t.lastWrite)
	isQuiet := t.lastWrite.IsZero() || age >= quietPeriod
	if woken {
		t.rewordings = 0
	}
	if isQuiet || woken && importance == callerFields {
		t.repeats = 0
	}
	if isQuiet || importance != Wording && t.repeats < unthrottledRepeats {
		return false
	}
	m.store.Queue.Wake(m.registration.Key(), quietPeriod<<t.rewordings-age)
	return true
}

func (m *memory) noteWrite(importance Importance) {
	m.mu.Lock()
	defer m.mu.Unlock()
	t := throttle{lastWrite: time.Now()}
	switch importance {
	case Wording:
		t.rewordings = min(m.throttle.rewordings+1, maxDoublings)
	case Flip, callerFields:
		t.repeats = m.throttle.repeats + 1
	}
	m.throttle = t
}
