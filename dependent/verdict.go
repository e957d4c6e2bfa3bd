package dependent

import (
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
)

func met(message string) condition.Verdict {
	return condition.Verdict{State: condition.Met, Message: message}
}

func pending(message string) condition.Verdict {
	return condition.Verdict{State: condition.Pending, Message: message}
}

func failed(message string) condition.Verdict {
	return condition.Verdict{State: condition.Failed, Message: message}
}

func prefixed(prefix, message string) string {
	if message == "" {
		return prefix
	}
	return prefix + ": " + message
}

// A tally sums up what came of each of a step's objects.
type tally struct {
	kind *kind
	// bare is set if there is one object, which the caller names.
	bare bool

	met, unmet, failures int
	worst                condition.Verdict
	worstKey             client.ObjectKey
	firstErr             error
}

func (t *tally) add(key client.ObjectKey, v condition.Verdict, err error) {
	switch {
	case err != nil:
		if t.failures++; t.bare {
			t.firstErr = err
		} else if t.firstErr == nil {
			t.firstErr = fmt.Errorf("%s: %w", describe(t.kind, key), err)
		}
	case v.State == condition.Met:
		if t.met++; t.bare {
			t.worst = v
		}
	default:
		if t.unmet++; t.unmet == 1 || gravity(v.State) > gravity(t.worst.State) {
			t.worst, t.worstKey = v, key
		}
	}
}

// verdict is the gravest of those that came with no error.
func (t *tally) verdict() condition.Verdict {
	v := t.worst
	switch {
	case t.bare:
	case t.unmet == 0:
		v.State = condition.Met
	default:
		v.Message = prefixed(describe(t.kind, t.worstKey), v.Message)
	}
	return v
}

func (t *tally) err() error {
	if t.failures > 1 {
		return fmt.Errorf("%w (and %d more)", t.firstErr, t.failures-1)
	}
	return t.firstErr
}

// gravity orders the states that are not Met, as condition.All does.
func gravity(s condition.State) int {
	switch s {
	case condition.Failed:
		return 2
	case condition.Pending:
		return 1
	default:
		return 0
	}
}
