package dependent

import (
	"reflect"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/pass"
)

// A declaration is a step without its type parameters: all that its constructor and its builders have set.
type declaration struct {
	pass.Declaration
	formerly                                    []string
	after, requires, afterIfIncluded, restartOn []*declaration

	// prototype is the kind of an Object or Objects step, and desiredType what its function returns for one object.
	prototype   client.Object
	desiredType reflect.Type

	// builders names those that were called and that only some steps take.
	builders []string
	// mistakes are kept for NewWorkflow, since builders return no error.
	mistakes []string
}

// stepType has the constants of one type of step.
type stepType struct {
	// description fits "does not apply to ...".
	description string
	// shape is a Mermaid node, with %s for the label.
	shape string
	// builders are those that it takes, besides the ones that every step does.
	builders []string
}

var objectBuilders = []string{
	"Adopt", "AllowDataLoss", "Cleanup", "CreateOnly", "DeletedWhen", "DeleteInForeground", "IfInstalled", "Once",
	"ReadyWhen", "Replace", "ReplaceOrphaning", "RestartOn", "RetainWhen",
}

var externalBuilders = []string{"AllowDataLoss", "Cleanup", "Key", "Once", "Remember", "RetainWhen", "StableFor"}

var stepTypes = map[pass.Type]stepType{
	pass.Object:   {"an Object step", `["%s"]`, objectBuilders},
	pass.Objects:  {"an Objects step", `["%s"]`, append([]string{"BeforeEachChange", "OneAtATime"}, objectBuilders...)},
	pass.External: {"an External step", `[("%s")]`, externalBuilders},
	pass.Wait:     {"a Wait step", `{{"%s"}}`, []string{"Key", "Once", "Remember", "StableFor"}},
	pass.Computed: {"a Computed step", `[/"%s"/]`, nil},
	pass.Do:       {"a Do step", `(["%s"])`, []string{"Key", "Once"}},
	pass.OnDelete: {"an OnDelete step", `(["%s"])`, nil},
}
