package dependent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
)

// rejected handles an apply that the API server found invalid. Each kind words its
// immutable fields differently, so the server is asked instead whether it would
// take the object as new. That also keeps Replace from deleting what it cannot
// create again.
func (m *member) rejected(ctx context.Context, live client.Object, cause error) (condition.Verdict, error) {
	if live == nil {
		return failed(m.redact(cause).Error()), nil
	}
	fresh, err := m.body(nil)
	if err != nil {
		return condition.Verdict{}, err
	}
	fresh.SetResourceVersion("")
	switch err := m.flow.waiter.Client().Create(ctx, fresh, client.DryRunAll); {
	case apierrors.IsInvalid(err):
		return failed(m.redact(cause).Error()), nil
	case err != nil && !apierrors.IsAlreadyExists(err) && (m.replace || !apierrors.IsForbidden(err)):
		return condition.Verdict{}, fmt.Errorf("%s cannot be changed, and trying it as a new object failed: %w", fieldsIn(cause), m.redact(err))
	case !m.replace:
		return failed(fieldsIn(cause) + " is immutable: undo the change, use a new name, or Replace the object in the step"), nil
	}
	if err := m.delete(ctx, live); err != nil {
		return condition.Verdict{}, err
	}
	return condition.Verdict{}, errReadAgain
}

// fieldsIn names the fields of an Invalid error, whose text may quote a whole spec.
func fieldsIn(err error) string {
	var fields []string
	if status := apierrors.APIStatus(nil); errors.As(err, &status) && status.Status().Details != nil {
		for _, cause := range status.Status().Details.Causes {
			if cause.Field != "" && cause.Field != "<nil>" && !slices.Contains(fields, cause.Field) {
				fields = append(fields, cause.Field)
			}
		}
	}
	if len(fields) == 0 {
		return "a field"
	}
	return strings.Join(fields, ", ")
}

// redact keeps a Secret's data, which validation may quote, out of conditions.
func (m *member) redact(err error) error {
	if m.kind.gvk.GroupKind() == secretKind && apierrors.IsInvalid(err) {
		return errors.New("the API server finds " + fieldsIn(err) + " invalid")
	}
	return err
}
