package expr

import (
	"errors"
	"fmt"
	"strings"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/interpreter"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/condition/internal/view"
	"github.com/kubewait/kubewait/internal/conditionkey"
)

const reasonAbsent = "FieldAbsent"

type expression struct {
	ready, failed *program // failed may be nil
}

func (e *expression) String() string {
	if e.failed == nil {
		return "cel(" + e.ready.source + ")"
	}
	return "cel(" + e.ready.source + ", failure: " + e.failed.source + ")"
}

func (e *expression) Key() conditionkey.Key {
	if e.failed == nil {
		return conditionkey.New("CEL", e.ready.source)
	}
	return conditionkey.New("CEL", e.ready.source, e.failed.source)
}

func verdict(state condition.State, reason, message string) condition.Verdict {
	return condition.Verdict{State: state, Reason: reason, Message: message}
}

func (e *expression) Evaluate(obj client.Object) condition.Verdict {
	o, ok := view.Read(obj)
	if !ok {
		return verdict(condition.Unknown, "NotFound", view.NotFoundMessage)
	}
	content, err := o.Content()
	if err != nil {
		return unreadable(&o, err)
	}
	if e.failed == nil {
		return e.ready.judge(&o, content)
	}
	failure := e.failed.judge(&o, content)
	switch {
	case failure.State == condition.Met:
		return verdict(condition.Failed, "FailureExpression", "failed: "+failure.Message)
	case failure.State == condition.Pending, failure.Reason == reasonAbsent:
		return e.ready.judge(&o, content)
	}
	return failure
}

// judge returns the program's verdict on the object. It is Unknown if the program reads a field that was not
// fetched, or a status or condition that is for an older generation.
func (p *program) judge(o *view.Object, content map[string]any) condition.Verdict {
	if o.MetadataOnly {
		for field := range p.reads {
			if field != "metadata" {
				return verdict(condition.Unknown, "MetadataOnly", view.MetadataOnlyMessage)
			}
		}
	}
	if !p.reads["status"] && !p.reads[""] {
		return p.run(o, content)
	}
	if observed, behind := o.Get("status").Behind(o.Generation); behind {
		return stale("status", observed, o.Generation)
	}
	v := p.run(o, content)
	// A verdict that changes without the stale conditions rests on one of them.
	if current, hasStale := o.WithoutStaleConditions(content); hasStale && p.run(o, current.Content).State != v.State {
		return stale("a condition", current.StaleGeneration, o.Generation)
	}
	return v
}

func stale(what string, observed, generation int64) condition.Verdict {
	return verdict(condition.Unknown, "Stale", view.StaleMessage(what, observed, generation))
}

// run evaluates the program on content, and turns the result into a verdict.
func (p *program) run(o *view.Object, content map[string]any) condition.Verdict {
	// The source may compare a Secret's data with a literal.
	name := p.source
	if o.Sensitive() {
		name = "the expression"
	}
	result, _, err := p.Eval(map[string]any{"self": content, meterVariable: p.checkpoints.newMeter()})
	var cancelled interpreter.EvalCancelledError
	switch {
	case errors.As(err, &cancelled):
		return verdict(condition.Failed, "CostLimit",
			fmt.Sprintf("%s exceeds the cost limit of %d: simplify it", name, costLimit))
	case err != nil:
		return p.verdictOnError(o, content, err)
	case result == types.True:
		return verdict(condition.Met, "ExpressionTrue", name+" is true")
	case result == types.False:
		return verdict(condition.Pending, "ExpressionFalse", name+" is false")
	case result == types.NullValue:
		return verdict(condition.Unknown, reasonAbsent, name+" is not set")
	}
	return verdict(condition.Failed, "NotBoolean",
		fmt.Sprintf("%s gives %s: compare it with something, so that it gives bool", name, result.Type().TypeName()))
}

// verdictOnError turns an error of evaluation into an Unknown verdict. It names a missing field by the
// expression's own text where it can, because the key in CEL's error may have been computed from a Secret's
// data.
func (p *program) verdictOnError(o *view.Object, content map[string]any, err error) condition.Verdict {
	key, missing := strings.CutPrefix(err.Error(), "no such key: ")
	var located *types.Err
	switch {
	case missing && errors.As(err, &located) && p.paths[located.NodeID()] != "":
		key = p.paths[located.NodeID()]
	case missing && o.Sensitive():
		key = "a field that the expression reads"
	case missing:
		key = fmt.Sprintf("field %.200s", key)
	case strings.HasPrefix(err.Error(), "index out of bounds"):
		key = "a list item that the expression reads"
	default:
		key = p.nullPath(content)
		if key == "" {
			return unreadable(o, err)
		}
	}
	return verdict(condition.Unknown, reasonAbsent, key+" is not set")
}

// nullPath finds the cause of an error in a null field. It returns the first path, in alphabetical order,
// that the expression reads and that is null, or else "". Typed objects and some servers write an empty list
// as null, and CEL has no single error for that.
func (p *program) nullPath(content map[string]any) (first string) {
	for _, path := range p.paths {
		rest, ok := strings.CutPrefix(path, "self.")
		if !ok || first != "" && first < path {
			continue
		}
		var value any = content
		for name := range strings.SplitSeq(rest, ".") {
			parent, _ := value.(map[string]any)
			value, ok = parent[name]
		}
		if ok && value == nil {
			first = path
		}
	}
	return first
}

func unreadable(o *view.Object, err error) condition.Verdict {
	if o.Sensitive() {
		return verdict(condition.Unknown, "Unreadable",
			"cannot evaluate the expression; the cause is withheld, as it may quote secret data")
	}
	return verdict(condition.Unknown, "Unreadable", fmt.Sprintf("cannot evaluate the expression: %.200s", err))
}
