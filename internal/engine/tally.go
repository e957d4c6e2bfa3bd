package engine

import (
	"cmp"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/kube"
	"github.com/kubewait/kubewait/internal/watch"
)

// maxNamed is how many of the objects that hold a wait its message names.
const maxNamed = 3

// tally has the verdict on each item of a list.
type tally struct {
	items    []client.Object
	verdicts []condition.Verdict
	counts   watch.Counts
}

func tallyOf(list client.ObjectList, c condition.Condition) (tally, error) {
	items, err := kube.Items(list)
	t := tally{items: items, verdicts: make([]condition.Verdict, len(items))}
	for i, obj := range items {
		t.verdicts[i] = c.Evaluate(obj)
		t.counts.Add(t.verdicts[i].State, 1)
	}
	return t, err
}

// unmet describes the gravest of the items that are not met. Ties go to the first name,
// as a cache lists in no order and the message must not change with it.
func (t *tally) unmet(kind string) string {
	order := func(a, b int) int {
		return cmp.Or(
			cmp.Compare(gravity(t.verdicts[b].State), gravity(t.verdicts[a].State)),
			cmp.Compare(t.items[a].GetNamespace(), t.items[b].GetNamespace()),
			cmp.Compare(t.items[a].GetName(), t.items[b].GetName()))
	}
	named := make([]int, 0, maxNamed+1)
	for i, verdict := range t.verdicts {
		if verdict.State != condition.Met {
			at, _ := slices.BinarySearchFunc(named, i, order)
			named = slices.Insert(named, at, i)
			named = named[:min(len(named), maxNamed)]
		}
	}
	text := ""
	for _, i := range named {
		text += "; " + kube.Describe(kind, client.ObjectKeyFromObject(t.items[i])) + ": " + wording(t.verdicts[i])
	}
	if more := t.counts.Total - t.counts.Met - len(named); more > 0 {
		text += fmt.Sprintf("; and %d more", more)
	}
	return text
}

// threshold says how many objects a selection needs: n in all, each of them met, or for
// a quorum n that are met.
type threshold struct {
	n        int
	isQuorum bool
}

func (t threshold) state(c watch.Counts) condition.State {
	isMet, hasFailed := c.Total >= t.n && c.Met == c.Total, c.Failed > 0
	if t.isQuorum {
		// With fewer than n selected, more may yet be created.
		isMet, hasFailed = c.Met >= t.n, c.Total >= t.n && c.Total-c.Failed < t.n
	}
	switch {
	case isMet:
		return condition.Met
	case hasFailed:
		return condition.Failed
	}
	return condition.Pending
}

func (t threshold) message(kind string, sum *tally) string {
	c, state := sum.counts, t.state(sum.counts)
	text := fmt.Sprintf("%d of %d met", c.Met, c.Total)
	switch {
	case t.isQuorum:
		text += fmt.Sprintf(", %d needed", t.n)
	case c.Total < t.n && state != condition.Failed:
		text = fmt.Sprintf("%d of at least %d exist", c.Total, t.n)
	case c.Total == 0:
		text = "none exist"
	}
	if state == condition.Met {
		return text
	}
	return text + sum.unmet(kind)
}
