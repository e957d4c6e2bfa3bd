package dependent

import (
	"context"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/pass"
	"github.com/kubewait/kubewait/dependent/internal/record"
	"github.com/kubewait/kubewait/waitfor"
)

// validateStep checks a step on its own.
func validateStep(d *declaration, config Config) error {
	if err := record.ValidateStepName(d.Name, config.Condition); err != nil {
		return err
	}
	for _, name := range d.formerly {
		if err := record.ValidateStepName(name, config.Condition); err != nil {
			return fmt.Errorf("no step can have been called %q: %w", name, err)
		}
	}
	if len(d.mistakes) > 0 {
		return errors.New(strings.Join(d.mistakes, "; "))
	}
	for _, builder := range d.builders {
		if !slices.Contains(stepTypes[d.Type].builders, builder) {
			return fmt.Errorf("%s does not apply to %s: remove it", builder, stepTypes[d.Type].description)
		}
	}
	if d.Settings.CreateOnly && d.Settings.Replace {
		return errors.New("a CreateOnly object is never replaced: remove one of the two builders")
	}
	if d.RetainWhen != nil && d.Cleanup == pass.Retain {
		return errors.New("Cleanup(Retain) leaves RetainWhen nothing to choose: remove one of the two builders")
	}
	if d.BeforeChange != nil && !d.Settings.OneAtATime {
		return errors.New("BeforeEachChange is for objects that change in turn: add OneAtATime")
	}
	for _, c := range []condition.Condition{d.Settings.Readiness.OfStep, d.Settings.DeletedWhen} {
		if c == nil {
			continue
		}
		if err := condition.Validate(c); err != nil {
			return err
		}
	}
	standIn := waitfor.Probe(d.Name, func(context.Context) (condition.Verdict, error) { return condition.Verdict{}, nil })
	return d.ReadyWait(standIn, "").Validate()
}

// validKind returns the kind of an Object or Objects step, if its functions and builders fit that.
func validKind(d *declaration, scheme *runtime.Scheme) (kinds.Kind, error) {
	kind, err := kinds.Of(scheme, d.prototype)
	switch {
	case err != nil:
		return kind, err
	case !kind.IsDescribedBy(d.desiredType):
		return kind, fmt.Errorf("desired returns %s: return %s, or an apply configuration for %s",
			d.desiredType, kind.GoType, kind.GVK.Kind)
	case len(d.restartOn) > 0:
		return kind, validateRestartOn(d, kind)
	}
	return kind, nil
}

func validateRestartOn(d *declaration, kind kinds.Kind) error {
	for _, input := range d.restartOn {
		if !hasContent(input.ValueType) {
			return fmt.Errorf("the value of step %q, a %s, has nothing that RestartOn could follow: "+
				"return an object, or something with exported fields", input.Name, input.ValueType)
		}
	}
	switch {
	case d.Settings.CreateOnly:
		return errors.New("a CreateOnly object is never changed: remove that builder or RestartOn")
	case !kinds.RollsPods(kind):
		return fmt.Errorf("a %s does not restart its Pods: use RestartOn on a Deployment, StatefulSet or DaemonSet, "+
			"or a custom kind with spec.template", kind.GVK.Kind)
	}
	return nil
}

// hasContent reports whether the JSON of two values of the type can differ.
func hasContent(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	encodesItself := reflect.PointerTo(t).Implements(reflect.TypeFor[json.Marshaler]()) ||
		reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextMarshaler]())
	if t.Kind() != reflect.Struct || encodesItself {
		return true
	}
	for field := range t.Fields() {
		if field.IsExported() || field.Anonymous && hasContent(field.Type) {
			return true
		}
	}
	return false
}
