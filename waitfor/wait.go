package waitfor

import (
	"time"

	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/engine"
)

// Wait describes one thing to wait for. It is a plain value: build it anew in
// every reconcile.
type Wait struct {
	// Name is the type of the owner's condition that holds the wait's state.
	Name string
	// For is what to check.
	For Subject
	// Mode says how to come back. The zero value is [Await].
	Mode Mode
	// Timeout counts from Since, or from the first check that is not met. Zero means no
	// deadline. It also bounds the context of a [Probe].
	Timeout time.Duration
	// CheckTimeout bounds the context of one check, so that a server which never answers does
	// not hold a worker. Zero gives each [Probe] a minute, and [Forever] lifts the bound.
	CheckTimeout time.Duration
	// Since, unless it is zero, is when the Timeout begins. Pass a time that is stored, such as
	// the owner's creation or deletion. If the deadline is past, one check decides the wait.
	Since time.Time
	// OnTimeout applies at the deadline, when the attempts are spent, and to a
	// Failed verdict. The zero value is [Fail].
	OnTimeout Policy
	// Key starts the wait afresh when it changes. Only its hash is stored. If it is
	// empty, the owner's generation takes its place.
	Key string
	// Remember skips a met Probe for this long. The owner is requeued then, or up to a fifth
	// later, so that a fleet's checks spread out. It is kept in memory, per Key.
	Remember time.Duration
	// Once keeps a met wait met, with no further check, until its Key changes. It
	// survives a restart. For a gate that must stay open through changes of the spec
	// too, set a constant Key.
	Once bool
	// StableFor makes the wait met only after the subject has been met for this long
	// without a break. A failed check is a break, and so is a new UID. Under [Await],
	// so is one that only an event showed: the condition must be pure, as for VerdictOnly.
	StableFor time.Duration
	// VerdictOnly says that the caller needs only the verdict, not each version of the
	// objects. Under [Await], an event that leaves the verdict's state as it is then
	// wakes nobody. The condition is also called outside Reconcile, so it must be pure.
	VerdictOnly bool
}

// Forever is the Timeout of a wait that is meant to have no end, such as a [Reschedule]
// that polls an outside system. Once its delay has stopped growing, its attempts are
// no longer written to the status.
const Forever = decide.Forever

// The reasons of a wait's condition.
const (
	// ReasonWaiting goes with status False while the subject is not met yet.
	ReasonWaiting = decide.Waiting
	// ReasonCheckFailed goes with status Unknown when the last check gave an error.
	ReasonCheckFailed = decide.CheckFailed
	// ReasonTimedOut goes with status False once the deadline or the attempts are spent.
	ReasonTimedOut = decide.TimedOut
	// ReasonFailed goes with status False while the verdict is Failed.
	ReasonFailed = decide.Failed
	// ReasonMet goes with status True.
	ReasonMet = decide.Met
	// ReasonPaused is there while [WithPause] holds the owner. Its status is True if the
	// wait was met, and otherwise False.
	ReasonPaused = decide.Paused
)

// Validate reports the first mistake in w, with its fix. Until calls it; call it
// yourself to refuse a wait that was built from a user's input.
func (w Wait) Validate() error { return engine.Wait(w).Validate() }
