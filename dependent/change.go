package dependent

import (
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"
	"unicode"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/apply"
)

// Action is what a [Change] does.
type Action string

// The actions. Each value is its name.
const (
	Create = Action(apply.Create)
	Update = Action(apply.Update)
	// TakeOver is the first write to an object that the workflow did not create.
	TakeOver = Action(apply.TakeOver)
	Replace  = Action(apply.Replace)
	Delete   = Action(apply.Delete)
	// Run is a call of a Do or OnDelete step, or of an External step that is not known to be ready.
	Run = Action(apply.Run)
	// Unknown is only in a plan.
	Unknown = Action(apply.Unknown)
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
		object := apply.Change{Kind: c.Kind, Key: c.Key}.Object()
		fmt.Fprintf(columns, "%s\t%s\t%s\t%s\t%s\n",
			cell(c.Step), cell(string(c.Action)), cell(object), cell(restarts), cell(strings.Join(c.Fields, ", ")))
	}
	columns.Flush()
	return table.String()
}

func cell(text string) string { return cmp.Or(oneLine(text), "-") }

// oneLine keeps text from starting a row or a column, or from steering a terminal.
func oneLine(text string) string {
	return strings.Join(strings.FieldsFunc(strings.ToValidUTF8(text, "\uFFFD"), func(r rune) bool {
		return unicode.IsSpace(r) || !unicode.IsGraphic(r)
	}), " ")
}

func publicChanges(changes []apply.Change) (public []Change) {
	for _, c := range changes {
		public = append(public, Change{
			Step: c.Step, Action: Action(c.Action), Kind: c.Kind, Key: c.Key, Fields: c.Fields, RestartsPods: c.RestartsPods,
		})
	}
	return public
}
