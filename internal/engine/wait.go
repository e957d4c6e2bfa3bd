package engine

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/status"
	"github.com/kubewait/kubewait/internal/watch"
)

// Wait has the fields of waitfor.Wait, which documents them, so that either converts to the other.
type Wait struct {
	Name         string
	For          Subject
	Mode         Mode
	Timeout      time.Duration
	CheckTimeout time.Duration
	Since        time.Time
	OnTimeout    Policy
	Key          string
	Remember     time.Duration
	Once         bool
	StableFor    time.Duration
	VerdictOnly  bool
}

// Validate is documented in package waitfor.
func (w Wait) Validate() error {
	if err := w.mistake(); err != nil {
		return fmt.Errorf("wait %.100q: %w", w.Name, err)
	}
	return nil
}

// mistake returns the first mistake in the wait, without its name.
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
	case w.CheckTimeout < 0:
		return fmt.Errorf("the CheckTimeout is negative (%v): set a positive one, or Forever for none", w.CheckTimeout)
	case !w.Since.IsZero() && (w.Since.Unix() < 0 || w.Since.Year() > 9000):
		return fmt.Errorf("the time in Since is out of range (%v): set a stored one, such as the owner's creation, or "+
			"leave it zero", w.Since)
	case w.Remember < 0:
		return fmt.Errorf("the Remember duration is negative (%v): set a positive one, or 0 to check every time", w.Remember)
	case w.Remember > 0 && w.For.checker.readsCluster():
		return errors.New("only a Probe can be remembered: remove Remember from a wait on Kubernetes objects")
	case w.Remember > 0 && w.Once:
		return errors.New("a wait with Once is never checked again, and one with Remember is: set only one of them")
	case w.StableFor < 0:
		return fmt.Errorf("the StableFor duration is negative (%v): set a positive one, or 0 to be met at the first check",
			w.StableFor)
	case w.Timeout > 0 && w.StableFor > w.Timeout:
		return fmt.Errorf("StableFor (%v) is beyond the Timeout (%v), so the wait could only time out: raise Timeout",
			w.StableFor, w.Timeout)
	}
	if err := w.Mode.validate(w.Timeout); err != nil {
		return err
	}
	return w.OnTimeout.validate()
}

// rules returns what package decide needs to know of the wait, for an owner at the generation.
func (w *Wait) rules(generation int64) decide.Rules {
	rules := decide.Rules{
		Name: w.Name, Mode: w.Mode.kind, Backoff: w.Mode.backoff, Timeout: w.Timeout, HasCheckTimeout: w.CheckTimeout != 0,
		Policy: w.OnTimeout.kind, PolicyDelay: w.OnTimeout.after,
		KeyHash: KeyHash(w.Key), Generation: generation, Once: w.Once, StableFor: w.StableFor,
	}
	if !w.Since.IsZero() {
		rules.From = decide.RoundUp(w.Since)
	}
	return rules
}

// KeyHash returns the stored form of a wait's Key. It is empty for a wait with no Key.
func KeyHash(key string) string {
	if key == "" {
		return ""
	}
	return shortHash(key)
}

// shortHash is the stored form of a Key, and of whatever else the suffix only compares.
func shortHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}

// input returns what the wait's subject is told for one check. Only Await subscribes to what it reads.
func (w *Wait) input(reader watch.Reader, waitState watch.WaitState, now time.Time) checkInput {
	if w.Mode.kind != decide.Await {
		reader.Subscriber = nil
	}
	return checkInput{
		reader: reader, now: now, path: w.Name, WaitState: waitState,
		verdictOnly: w.VerdictOnly, needsSatisfiers: w.StableFor > 0,
	}
}
