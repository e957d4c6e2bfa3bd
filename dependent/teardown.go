package dependent

import (
	"context"
	"slices"
)

// tearDown deletes every step, and lets the owner go once all are gone.
func (p *pass) tearDown(ctx context.Context) (complete bool, err error) {
	if err := p.owner.Confirm(ctx); err != nil {
		return false, err
	}
	p.showOwner()
	for i := range p.runs {
		p.runs[i].standing = excluded
	}
	p.remove(ctx)
	allGone := !slices.ContainsFunc(p.workflow.graph.nodes, func(n *node) bool { return !p.runOf(n).proceeds })
	if !p.summarize() || !allGone {
		return false, p.owner.saveIfPossible(ctx, false)
	}
	if err := p.owner.removeFinalizers(ctx); err != nil {
		return false, err
	}
	p.workflow.memory.Delete(p.engine.Record())
	return true, nil
}
