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

// maxFieldManager is the API server's limit.
const maxFieldManager = 128

func (c Config) validate() error {
	switch {
	case !isWorkflowName(c.Name):
		return errors.New(`set Config.Name to a domain, a slash and at most 53 letters, digits, '-', '_' or '.', ` +
			`as in "shop.example.com/app", and at most 128 characters in all`)
	case len(validation.IsQualifiedName(c.Condition)) > 0 || c.Condition == conditionReconciling || c.Condition == conditionStalled:
		return fmt.Errorf("set Config.Condition to a condition type such as \"BackupReady\", not %q", c.Condition)
	case c.Concurrency < 0:
		return errors.New("set Config.Concurrency to a positive number, or leave it zero")
	}
	return nil
}

func isWorkflowName(name string) bool {
	return strings.Contains(name, "/") && len(name) <= maxFieldManager &&
		len(validation.IsQualifiedName(name)) == 0 && len(validation.IsQualifiedName(name+ownerUIDSuffix)) == 0
}

// bind checks the step on its own, and readies its action.
func (n *node) bind(waiter *waitfor.Waiter, config Config) error {
	switch {
	case n.name == "" || len(validation.IsValidLabelValue(n.name)) > 0:
		return errors.New("the name is a condition type and a label value: use at most 63 letters, digits, '-', '_' or '.', " +
			"with a letter or digit at each end")
	case slices.Contains([]string{conditionReady, conditionReconciling, conditionStalled, config.Condition}, n.name):
		return errors.New("the workflow itself writes a condition of that type: rename the step")
	case len(n.mistakes) > 0:
		return errors.New(strings.Join(n.mistakes, "; "))
	}
	var err error
	if n.action, err = n.action.bind(waiter, &n.declaration); err != nil {
		return err
	}
	for _, c := range []condition.Condition{n.readyWhen, n.deletedWhen} {
		if c == nil {
			continue
		}
		if err := condition.Validate(c); err != nil {
			return err
		}
	}
	standIn := waitfor.Probe(n.name, func(context.Context) (condition.Verdict, error) { return condition.Verdict{}, nil })
	return n.wait(standIn, "").Validate()
}

// takesOnly refuses the builders that are not listed.
func (d *declaration) takesOnly(kind string, builders ...string) error {
	for _, builder := range d.builders {
		if !slices.Contains(builders, builder) {
			return fmt.Errorf("%s does not apply to %s: remove it", builder, kind)
		}
	}
	return nil
}
