package engine

import (
	"context"
	"errors"
	"time"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/decide"
)

// Time is documented in package waitfor.
func Time(t time.Time) Subject { return Subject{instant(t)} }

// instant is the subject of Time.
type instant time.Time

func (i instant) validate() error {
	if time.Time(i).IsZero() {
		return errors.New("waitfor.Time got the zero time: pass a real one, and leave the wait out while the time " +
			"is not known")
	}
	return nil
}

func (instant) readsCluster() bool { return false }

func (i instant) check(_ context.Context, in checkInput) (decide.Finding, error) {
	t := time.Time(i)
	text := t.UTC().Format(time.RFC3339)
	if in.now.Before(t) {
		return decide.Finding{
			State: condition.Pending, Message: "it is not yet " + text, WakeAt: t, MetByThen: true, OnlyTime: true,
		}, nil
	}
	found := decide.Finding{State: condition.Met, Message: "it is past " + text}
	if in.needsSatisfiers {
		found.Satisfiers = in.satisfiedBy(text, false)
	}
	return found, nil
}
