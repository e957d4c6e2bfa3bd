package waittest

import (
	"cmp"
	"fmt"
	"reflect"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
)

// Matcher has the methods of Gomega's types.GomegaMatcher. Make one with [Meet].
type Matcher struct{ condition condition.Condition }

// Meet returns a Gomega matcher that succeeds when c is Met:
//
//	Eventually(komega.Object(app)).Should(waittest.Meet(condition.Ready()))
//
// It takes a client.Object. Nil stands for an object that does not exist.
func Meet(c condition.Condition) Matcher { return Matcher{c} }

// Match reports whether actual meets the condition.
func (m Matcher) Match(actual any) (bool, error) {
	_, verdict, err := m.judge(actual)
	return verdict.State == condition.Met, err
}

// FailureMessage gives the verdict on an object that should have met the condition.
func (m Matcher) FailureMessage(actual any) string { return m.message(actual, "to meet") }

// NegatedFailureMessage gives the verdict on an object that should not have.
func (m Matcher) NegatedFailureMessage(actual any) string { return m.message(actual, "not to meet") }

func (m Matcher) message(actual any, expectation string) string {
	name, verdict, err := m.judge(actual)
	if err != nil {
		return err.Error()
	}
	message := fmt.Sprintf("Expected %s %s %s, but the verdict is %s", name, expectation, m.condition, verdict.State)
	if cause := cmp.Or(verdict.Message, verdict.Reason); cause != "" {
		message += ": " + cause
	}
	return message
}

func (m Matcher) judge(actual any) (name string, verdict condition.Verdict, err error) {
	if err := condition.Validate(m.condition); err != nil {
		return "", verdict, fmt.Errorf("waittest.Meet: %w", err)
	}
	obj, isObject := actual.(client.Object)
	if actual != nil && !isObject {
		return "", verdict, fmt.Errorf("waittest.Meet: got a %T: pass a pointer to one Kubernetes object", actual)
	}
	if value := reflect.ValueOf(actual); actual == nil || value.Kind() == reflect.Pointer && value.IsNil() {
		return "a missing object", m.condition.Evaluate(nil), nil
	}
	kind := cmp.Or(obj.GetObjectKind().GroupVersionKind().Kind, fmt.Sprintf("%T", obj))
	return kind + " " + objectName(obj.GetNamespace(), obj.GetName()), m.condition.Evaluate(obj), nil
}

func objectName(namespace, name string) string {
	if namespace == "" {
		return name
	}
	return namespace + "/" + name
}
