package dependent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/waitfor"
)

// validate checks the step on its own.
func (d *declaration) validate(config Config) error {
	if err := validateName(d.name, config); err != nil {
		return err
	}
	for _, name := range d.formerly {
		if err := validateName(name, config); err != nil {
			return fmt.Errorf("no step can have been called %q: %w", name, err)
		}
	}
	if len(d.mistakes) > 0 {
		return errors.New(strings.Join(d.mistakes, "; "))
	}
	kind := d.action.traits()
	for _, builder := range d.builders {
		if !slices.Contains(kind.builders, builder) {
			return fmt.Errorf("%s does not apply to %s: remove it", builder, kind.description)
		}
	}
	if d.objects.CreateOnly && d.objects.Replace {
		return errors.New("a CreateOnly object is never replaced: remove one of the two builders")
	}
	if d.beforeChange != nil && !d.objects.OneAtATime {
		return errors.New("BeforeEachChange is for objects that change in turn: add OneAtATime")
	}
	for _, c := range []condition.Condition{d.objects.ReadyWhen, d.objects.DeletedWhen} {
		if c == nil {
			continue
		}
		if err := condition.Validate(c); err != nil {
			return err
		}
	}
	standIn := waitfor.Probe(d.name, func(context.Context) (condition.Verdict, error) { return condition.Verdict{}, nil })
	return d.wait(standIn, "").Validate()
}

func validateName(name string, config Config) error {
	switch {
	case name == "" || len(validation.IsValidLabelValue(name)) > 0:
		return errors.New("the name is a condition type and a label value: use at most 63 letters, digits, '-', '_' or '.', " +
			"with a letter or digit at each end")
	case slices.Contains([]string{conditionReady, conditionReconciling, conditionStalled, config.Condition}, name):
		return errors.New("the workflow itself writes a condition of that type: rename the step")
	}
	return nil
}
