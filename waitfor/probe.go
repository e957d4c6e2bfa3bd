package waitfor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/decide"
)

// Probe checks anything by calling f, on the goroutine that calls Until. The name
// starts the condition's message.
//
// f must return when its context ends. An error or a panic is a failed check; to
// end the wait, return a Failed verdict. To put off the next check, see [RetryAfter].
func Probe(name string, f func(context.Context) (condition.Verdict, error)) Subject {
	return Subject{&probe{name, f}}
}

type probe struct {
	name string
	f    func(context.Context) (condition.Verdict, error)
}

func (p *probe) validate() error {
	switch {
	case p.name == "":
		return errors.New("the Probe has no name: pass one that says what it checks")
	case p.f == nil:
		return fmt.Errorf("the function of Probe %q is nil: pass one", p.name)
	}
	return nil
}

func (*probe) readsCluster() bool { return false }

func (p *probe) check(ctx context.Context, in checkInput) (decide.Finding, error) {
	verdict, err := p.f(ctx)
	retryAfter, failed := decide.SplitRetryAfter(err)
	if failed {
		return decide.Finding{RetryAfter: retryAfter}, fmt.Errorf("%s: %w", p.name, err)
	}
	found := decide.Finding{State: verdict.State, Message: p.name + ": " + wording(verdict), RetryAfter: retryAfter}
	if in.needsWitnesses {
		found.Witnesses = in.witness(p.name, false)
	}
	return found, nil
}

// RetryAfter is an error for a [Probe] or a workflow's Resource to return, as when a server
// answers with a Retry-After header. The next check is no sooner than d, in every mode,
// whatever the backoff's Max, and after a restart too. The deadline still holds.
//
// Alone it is no failure, and the verdict beside it stands. Joined to another error, as by
// errors.Join, the check has failed. A d of zero counts as one second.
func RetryAfter(d time.Duration) error {
	switch {
	case d < 0:
		return fmt.Errorf("waitfor.RetryAfter got %v: pass 0 or more, as by max(time.Until(t), 0)", d)
	case d == 0:
		d = time.Second
	}
	return decide.RetryAfterError(d)
}
