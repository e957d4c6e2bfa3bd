package condition

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition/internal/readiness"
	"github.com/kubewait/kubewait/condition/internal/view"
)

// Field is Met when the value at jsonPath, as text, is one of want. With no
// want it is Met when the value is present and is not an empty string, list or
// object. If the path selects several values, each must qualify.
//
// The syntax is kubectl's, such as "{.status.phase}" or ".status.phase", within
// the limits that [Parse] states. An absent field is Pending with no want, and
// otherwise Unknown. So is a status or condition for an older generation.
func Field(jsonPath string, want ...string) Condition {
	p, err := compilePath(jsonPath)
	if err != nil {
		return &invalidCondition{err}
	}
	return &fieldCondition{path: p, want: slices.Clone(want)}
}

type fieldCondition struct {
	path *path
	want []string
	// kubectlRules makes it behave as kubectl wait does: the path must select exactly one
	// value, which may be empty, and is compared without the space around it.
	kubectlRules bool
}

func (f *fieldCondition) String() string {
	if len(f.want) == 0 {
		return "jsonpath=" + f.path.text
	}
	return "jsonpath=" + f.path.text + "=" + strings.Join(f.want, "|")
}

func (f *fieldCondition) Evaluate(obj client.Object) Verdict {
	o, ok := view.Read(obj)
	switch {
	case !ok:
		return notFound
	case o.MetadataOnly && f.path.root != "metadata":
		return metadataOnly
	}
	readsStatus := f.path.root == "status" || f.path.root == ""
	if observed, behind := o.Get("status").Behind(o.Generation); behind && readsStatus {
		return verdictOf(readiness.Stale(&o, "status", observed))
	}
	if text := f.path.textIn(o.Value); text != "" {
		return f.judge([]any{text}, o.Sensitive())
	}
	content, err := o.ContentAt(f.path.root)
	var values []any
	if err == nil {
		values, err = f.path.find(content)
	}
	if err != nil {
		return Verdict{Unknown, "Unreadable", readiness.Explain("cannot read "+f.path.text,
			readiness.Clip(printUnlessSecret(&o, err)))}
	}
	if readsStatus {
		// If the path selects less without the stale conditions, it was reading one of them.
		if current, hasStale := o.WithoutStaleConditions(content); hasStale {
			if fresh, _ := f.path.find(current.Content); len(fresh) < len(values) {
				return verdictOf(readiness.Stale(&o, f.path.text, current.StaleGeneration))
			}
		}
	}
	return f.judge(values, o.Sensitive())
}

// judge compares the values that the path selected with the wanted ones. If secret is set, the message quotes
// neither.
func (f *fieldCondition) judge(values []any, secret bool) Verdict {
	name := f.path.text
	switch {
	case len(values) == 0 && len(f.want) == 0:
		return Verdict{Pending, "FieldAbsent", name + " is not set"}
	case len(values) == 0:
		return Verdict{Unknown, "FieldAbsent", name + " is not set"}
	case len(values) > 1 && f.kubectlRules:
		return Verdict{Unknown, "Ambiguous", fmt.Sprintf("%s selects %d values: narrow it to one", name, len(values))}
	case len(f.want) == 0 && !f.kubectlRules && slices.ContainsFunc(values, isEmpty):
		return Verdict{Pending, "FieldEmpty", name + " is empty"}
	case len(f.want) == 0:
		return Verdict{Met, "FieldSet", name + " is set"}
	}
	if slices.ContainsFunc(values, isComposite) {
		return Verdict{Unknown, "NotScalar", name + " is a list or an object: select one value in it"}
	}
	var mismatches []string
	for _, value := range values {
		text := fmt.Sprint(value)
		if f.kubectlRules {
			text = strings.TrimSpace(text)
		}
		if !slices.Contains(f.want, text) {
			mismatches = append(mismatches, text)
		}
	}
	// A wanted value is withheld too: once met, it is the Secret's data.
	switch {
	case len(mismatches) > 0 && secret:
		return Verdict{Pending, "FieldDiffers", name + " does not have the wanted value"}
	case len(mismatches) > 0:
		return Verdict{Pending, "FieldDiffers", fmt.Sprintf("%s is %q, want %s", name, readiness.Clip(slices.Min(mismatches)),
			f.wanted())}
	case secret:
		return Verdict{Met, "FieldMatches", name + " has the wanted value"}
	}
	return Verdict{Met, "FieldMatches", name + " is " + f.wanted()}
}

// wanted lists the wanted values for a message.
func (f *fieldCondition) wanted() string {
	quoted := make([]string, len(f.want))
	for i, want := range f.want {
		quoted[i] = strconv.Quote(readiness.Clip(want))
	}
	return strings.Join(quoted, " or ")
}

// isComposite reports whether a value is a list or an object.
func isComposite(value any) bool {
	kind := reflect.TypeOf(value).Kind()
	return kind == reflect.Map || kind == reflect.Slice
}

func isEmpty(value any) bool {
	return value == "" || isComposite(value) && reflect.ValueOf(value).Len() == 0
}
