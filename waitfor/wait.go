package waitfor

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/kubewait/kubewait/internal/status"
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
	// Timeout counts from the first check that is not met. Zero means no deadline.
	// It also bounds the context of a [Probe].
	Timeout time.Duration
	// OnTimeout applies at the deadline, when the attempts are spent, and to a
	// Failed verdict. The zero value is [Fail].
	OnTimeout Policy
	// Key starts the wait afresh when it changes. Only its hash is stored. If it is
	// empty, the owner's generation takes its place.
	Key string
	// Remember skips a met Probe for this long, and then requeues the owner to check
	// it again. It is kept in memory, per Key.
	Remember time.Duration
}

// Validate reports the first mistake in w, with its fix. Until calls it; call it
// yourself to refuse a wait that was built from a user's input.
func (w Wait) Validate() error {
	if err := w.mistake(); err != nil {
		return fmt.Errorf("wait %.100q: %w", w.Name, err)
	}
	return nil
}

func (w *Wait) mistake() error {
	if err := status.ValidateType(w.Name); err != nil {
		return fmt.Errorf("set Name to a condition type such as DatabaseReady: %w", err)
	}
	if err := w.For.validate(); err != nil {
		return err
	}
	switch {
	case w.Timeout < 0:
		return fmt.Errorf("the Timeout is negative (%v): set a positive one, or 0 for no deadline", w.Timeout)
	case w.Remember < 0:
		return fmt.Errorf("the Remember duration is negative (%v): set a positive one, or 0 to check every time", w.Remember)
	case w.Remember > 0 && w.For.checker.readsCluster():
		return errors.New("only a Probe can be remembered: remove Remember from a wait on Kubernetes objects")
	}
	if err := w.Mode.validate(w.Timeout); err != nil {
		return err
	}
	return w.OnTimeout.validate()
}

// keyHash is the stored form of Key.
func (w *Wait) keyHash() string {
	if w.Key == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(w.Key))
	return hex.EncodeToString(sum[:8])
}
