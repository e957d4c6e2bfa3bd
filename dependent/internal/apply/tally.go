package apply

import (
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/kinds"
)

// Met returns a verdict of that state.
func Met(message string) condition.Verdict {
	return condition.Verdict{State: condition.Met, Message: message}
}

// Pending returns a verdict of that state.
func Pending(message string) condition.Verdict {
	return condition.Verdict{State: condition.Pending, Message: message}
}

// Failed returns a verdict of that state.
func Failed(message string) condition.Verdict {
	return condition.Verdict{State: condition.Failed, Message: message}
}

// Prefixed returns the verdict with the prefix before its message.
func Prefixed(prefix string, v condition.Verdict) condition.Verdict {
	if v.Message != "" {
		prefix += ": " + v.Message
	}
	v.Message = prefix
	return v
}

// A Tally sums up what came of several objects of one kind.
type Tally struct {
	Kind kinds.Kind

	met, unmet, errors int
	worst              condition.Verdict
	worstKey           client.ObjectKey
	firstErr           error
}

// Add counts one object.
func (t *Tally) Add(key client.ObjectKey, v condition.Verdict, err error) {
	switch {
	case err != nil:
		t.errors++
		if t.errors == 1 {
			t.firstErr = fmt.Errorf("%s: %w", t.Kind.Describe(key), err)
		}
	case v.State == condition.Met:
		t.met++
	default:
		t.unmet++
		if t.unmet == 1 || severity[v.State] > severity[t.worst.State] {
			t.worst, t.worstKey = v, key
		}
	}
}

// severity orders the states that are not Met, as condition.All does.
var severity = map[condition.State]int{condition.Unknown: 0, condition.Pending: 1, condition.Failed: 2}

// Verdict is the most severe of those that came with no error.
func (t *Tally) Verdict() condition.Verdict {
	if t.unmet == 0 {
		return Met("")
	}
	return Prefixed(t.Kind.Describe(t.worstKey), t.worst)
}

// Err is the first error, and counts the others.
func (t *Tally) Err() error {
	if t.errors > 1 {
		return fmt.Errorf("%w (and %d more)", t.firstErr, t.errors-1)
	}
	return t.firstErr
}
