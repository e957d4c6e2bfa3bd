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

// maxNamed is how many unmet objects the message of a selection names.
const maxNamed = 3

// worstUnmet returns the indexes of up to maxNamed items that are not met, the worst first. Ties go by name, since
// a cache lists in no order and the message must not change with it.
func worstUnmet(t *watch.Tally) []int {
	order := func(a, b int) int {
		return cmp.Or(
			cmp.Compare(severity(t.Verdicts[b].State), severity(t.Verdicts[a].State)),
			cmp.Compare(t.Items[a].GetNamespace(), t.Items[b].GetNamespace()),
			cmp.Compare(t.Items[a].GetName(), t.Items[b].GetName()))
	}
	named := make([]int, 0, maxNamed+1)
	for i, verdict := range t.Verdicts {
		if verdict.State != condition.Met {
			at, _ := slices.BinarySearchFunc(named, i, order)
			named = slices.Insert(named, at, i)
			named = named[:min(len(named), maxNamed)]
		}
	}
	return named
}

// describeUnmet returns the end of a selection's message: the worst unmet objects, and how many more there are.
func describeUnmet(kind string, t *watch.Tally) string {
	named, text := worstUnmet(t), ""
	for _, i := range named {
		text += "; " + kube.Describe(kind, client.ObjectKeyFromObject(t.Items[i])) + ": " + verdictText(t.Verdicts[i])
	}
	if more := t.Counts.Total - t.Counts.Met - len(named); more > 0 {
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

// state returns the verdict on a selection with these counts.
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

// message says how far a selection is from the threshold, and which objects are in the way.
func (t threshold) message(kind string, sum *watch.Tally) string {
	c, state := sum.Counts, sum.State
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
	return text + describeUnmet(kind, sum)
}
