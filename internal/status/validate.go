package status

import (
	"errors"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Validate reports what the API server would refuse in c.
func Validate(c metav1.Condition) error {
	return metavalidation.ValidateCondition(c, field.NewPath("condition")).ToAggregate()
}

// ValidateType reports why name cannot be a condition's type.
func ValidateType(name string) error {
	// Nearly every type is one word, which needs no regular expression.
	if name != "" && len(name) <= validation.LabelValueMaxLength && !strings.ContainsFunc(name, notAlphanumeric) {
		return nil
	}
	if problems := validation.IsQualifiedName(name); len(problems) > 0 {
		return errors.New(problems[0])
	}
	return nil
}

func notAlphanumeric(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9')
}
