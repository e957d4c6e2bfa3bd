package dependent

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/objects"
	"github.com/kubewait/kubewait/internal/kube"
)

// Action is what a [Change] does.
type Action string

// The actions.
const (
	Create   Action = "Create"
	Update   Action = "Update"
	TakeOver Action = "TakeOver" // the first write to an object that the workflow did not create
	Replace  Action = "Replace"
	Delete   Action = "Delete"
	Run      Action = "Run"     // a call of a Do or OnDelete step, or of an External step that is not known to be ready
	Unknown  Action = "Unknown" // only in a plan
)

// Change is one thing that a pass has done, or would do.
type Change struct {
	Step   string
	Action Action
	// Kind and Key are empty for a step that has no objects. Key is also empty if the step's objects are not known.
	Kind schema.GroupVersionKind
	Key  client.ObjectKey
	// Fields has the path of each field that is set, changed or removed in an existing object, such as
	// spec.template.spec.containers[name=web].image. It never has a value.
	Fields []string
	// RestartsPods is set if the change ends running Pods, so that new ones take their place.
	RestartsPods bool
}

func (c Change) object() string {
	if c.Key.Name == "" {
		return c.Kind.Kind
	}
	return kube.Describe(c.Kind.Kind, c.Key)
}

// Changes prints as a table.
type Changes []Change

// String returns a table with one line for each change.
func (changes Changes) String() string {
	var table strings.Builder
	columns := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	fmt.Fprintln(columns, "STEP\tACTION\tOBJECT\tRESTARTS PODS\tFIELDS")
	for _, c := range changes {
		restarts := ""
		if c.RestartsPods {
			restarts = "yes"
		}
		fmt.Fprintf(columns, "%s\t%s\t%s\t%s\t%s\n", cell(c.Step), cell(string(c.Action)), cell(c.object()), cell(restarts), cell(strings.Join(c.Fields, ", ")))
	}
	columns.Flush()
	return table.String()
}

func cell(text string) string { return cmp.Or(oneLine(text), "-") }

// A journal gathers the changes of one pass. It is safe for concurrent use.
type journal struct {
	mu      sync.Mutex
	entries []objects.Change
}

// add reports false for a call that the journal has already, as a Poll repeats it.
func (j *journal) add(change objects.Change) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	isRepeat := func(c objects.Change) bool { return c.Step == change.Step && c.Action == change.Action }
	if change.Kind.Empty() && slices.ContainsFunc(j.entries, isRepeat) {
		return false
	}
	j.entries = append(j.entries, change)
	return true
}

// sorted returns the entries by step, and then by action and name. Undeclared steps come last.
func (j *journal) sorted(g graph) []objects.Change {
	j.mu.Lock()
	defer j.mu.Unlock()
	indexOf := func(c objects.Change) int {
		if n := g.byName[c.Step]; n != nil {
			return n.index
		}
		return len(g.nodes)
	}
	order := []Action{Create, TakeOver, Update, Replace, Run, Delete, Unknown}
	return slices.SortedStableFunc(slices.Values(j.entries), func(a, b objects.Change) int {
		return cmp.Or(cmp.Compare(indexOf(a), indexOf(b)), cmp.Compare(a.Step, b.Step),
			cmp.Compare(slices.Index(order, Action(a.Action)), slices.Index(order, Action(b.Action))),
			cmp.Compare(a.Key.Namespace, b.Key.Namespace), cmp.Compare(len(a.Key.Name), len(b.Key.Name)), cmp.Compare(a.Key.Name, b.Key.Name))
	})
}

func publicChange(c objects.Change) Change {
	return Change{Step: c.Step, Action: Action(c.Action), Kind: c.Kind, Key: c.Key, Fields: c.Fields, RestartsPods: c.RestartsPods}
}

func publicChanges(entries []objects.Change) (changes []Change) {
	for _, entry := range entries {
		changes = append(changes, publicChange(entry))
	}
	return changes
}
