package waitfor

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/kube"
	"github.com/kubewait/kubewait/internal/owner"
)

// workflowPass is a Pass as package dependent sees it. access.Pass documents its methods.
type workflowPass Pass

func (p *workflowPass) Record() *owner.Record {
	if !p.usable {
		return nil
	}
	return p.record
}

func (p *workflowPass) Reader() kube.Reader { return (*Pass)(p).reader() }

func (p *workflowPass) Paused() bool { return p.conditions.paused }

func (p *workflowPass) State(name string) decide.State {
	c := &p.conditions
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.stateOf(c.current(name), p.waiter.now())
}

func (p *workflowPass) Check(ctx context.Context, subject any) (condition.Verdict, error) {
	in := checkInput{reader: kube.Reader{Client: p.waiter.services.Kube, Watches: p.waiter.watches}, now: p.waiter.now()}
	found, err := checkSafely(ctx, subject.(Subject).checker, in)
	return condition.Verdict{State: found.State, Message: found.Message}, err
}

func (*workflowPass) StepSubject(subject any, verdictOnly bool) any {
	return Subject{&stepSubject{subject.(Subject).checker, verdictOnly}}
}

// stepSubject is the subject of a Wait step. It has trackers whether or not verdictOnly is
// set, since what is known of the reads is kept under their names.
type stepSubject struct {
	checker
	verdictOnly bool
}

func (s *stepSubject) check(ctx context.Context, in checkInput) (decide.Finding, error) {
	in.step = s
	return s.checker.check(ctx, in)
}

func (p *workflowPass) Block(name, reason, text string) {
	c, now := &p.conditions, p.waiter.now()
	c.mu.Lock()
	defer c.mu.Unlock()
	prior := c.stateOf(c.current(name), now)
	blocked := prior.Blocked(reason, text, c.generation)
	c.put(name, &blocked, note{}, now)
}

func (p *workflowPass) Pause(names ...string) {
	for _, name := range names {
		p.conditions.pause(context.Background(), name, false)
	}
}

func (p *workflowPass) PatchOwner(ctx context.Context, patch func(context.Context, string) (client.Object, error)) error {
	c := &p.conditions
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.draft.PatchOwner(ctx, patch)
}

func (p *workflowPass) SaveStatusFields() {
	c := &p.conditions
	c.mu.Lock()
	defer c.mu.Unlock()
	c.callerFields = true
}
