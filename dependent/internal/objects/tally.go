package objects

import (
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/inventory"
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

// isOpen takes Unknown for Pending, as a wait does.
func isOpen(v condition.Verdict) bool { return v.State != condition.Met && v.State != condition.Failed }

func prefixed(prefix, message string) string {
	if message == "" {
		return prefix
	}
	return prefix + ": " + message
}

// A tally sums up what came of several objects.
type tally struct {
	kind inventory.Kind

	met, unmet, errors int
	worst              condition.Verdict
	worstKey           client.ObjectKey
	firstErr           error
}

func (t *tally) add(key client.ObjectKey, v condition.Verdict, err error) {
	switch {
	case err != nil:
		if t.errors++; t.errors == 1 {
			t.firstErr = fmt.Errorf("%s: %w", t.kind.Describe(key), err)
		}
	case v.State == condition.Met:
		t.met++
	default:
		if t.unmet++; t.unmet == 1 || severity(v.State) > severity(t.worst.State) {
			t.worst, t.worstKey = v, key
		}
	}
}

// verdict is the most severe of those that came with no error.
func (t *tally) verdict() condition.Verdict {
	if t.unmet == 0 {
		return met("")
	}
	v := t.worst
	v.Message = prefixed(t.kind.Describe(t.worstKey), v.Message)
	return v
}

func (t *tally) err() error {
	if t.errors > 1 {
		return fmt.Errorf("%w (and %d more)", t.firstErr, t.errors-1)
	}
	return t.firstErr
}

// severity orders the states that are not Met, as condition.All does.
func severity(s condition.State) int {
	switch s {
	case condition.Failed:
		return 2
	case condition.Pending:
		return 1
	default:
		return 0
	}
}
