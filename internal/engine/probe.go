package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/decide"
)

// Probe is documented in package waitfor.
func Probe(name string, f func(context.Context) (condition.Verdict, error)) Subject {
	return Subject{&probe{name, f}}
}

// probe is the subject of Probe.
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
	ctx, cancel := withCheckTimeout(ctx, in.probeTimeout)
	defer cancel()
	verdict, err := p.f(ctx)
	err = wrapCheckTimeout(ctx, err)
	retryAfter, failed := decide.SplitRetryAfter(err)
	if failed {
		return decide.Finding{RetryAfter: retryAfter, IsThrottled: retryAfter > 0}, fmt.Errorf("%s: %w", p.name, err)
	}
	found := decide.Finding{
		State: verdict.State, Reason: verdict.Reason, OwnMessage: verdict.Message,
		Message: p.name + ": " + verdictText(verdict), RetryAfter: retryAfter,
	}
	found.IsThrottled = retryAfter > 0 && verdict.State == condition.Unknown
	if in.needsSatisfiers {
		found.Satisfiers = in.satisfiedBy(p.name, false)
	}
	return found, nil
}
