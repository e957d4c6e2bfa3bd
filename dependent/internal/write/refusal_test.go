package write

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kubewait/kubewait/dependent/internal/kinds"
)

func TestOnlyTheServersOwnWordsProveAFieldImmutable(t *testing.T) {
	path := field.NewPath("spec", "x")
	for _, tt := range []struct {
		err       *field.Error
		immutable bool
	}{
		{field.Invalid(path, corev1.PodSpec{Hostname: `a: "b"}: `}, "field is immutable"), true},
		{field.Invalid(path, "string", "failed rule: self == oldSelf"), true},
		{field.Invalid(path, 3, "failed rule: self == oldSelf"), true},
		{field.Invalid(path, field.OmitValueType{}, "failed rule: self == oldSelf"), true},

		{field.Invalid(path, "string", "Value is immutable: make a new one"), false},
		{field.Invalid(path, "object", "size is immutable when a snapshot is in progress"), false},
		{field.Invalid(path, "object", "while a snapshot is taken, this field is immutable"), false},
		{field.Invalid(path, "object", "size cannot be changed while a snapshot is taken"), false},
		{field.Invalid(path, "object", "version is immutable until the upgrade has ended"), false},
		{field.Invalid(path, "object", "size cannot be changed to a smaller value"), false},
		{field.Forbidden(path, "may not be specified when strategy `type` is 'Recreate'"), false},
		{field.Forbidden(path, "field can not be less than previous value"), false},
		{field.Invalid(path, "integer", "failed rule: self >= oldSelf"), false},
		{field.Invalid(path, `": field is immutable`, "must be a DNS label"), false},
		{field.Invalid(path, map[string]string{"a": "}: immutable"}, "too many"), false},
		{field.Invalid(path, 30000, "provided port is already allocated"), false},
	} {
		causes := CausesOf(apierrors.NewInvalid(kinds.Job, "a", field.ErrorList{tt.err}))
		require.Len(t, causes, 1)
		assert.Equal(t, tt.immutable, causes[0].SaysImmutable(), "%v", tt.err)
	}
}

func TestAdmissionIsNotValidation(t *testing.T) {
	webhook := apierrors.NewInvalid(kinds.Job, "a", field.ErrorList{field.Invalid(field.NewPath("spec"), 1, "field is immutable")})
	webhook.ErrStatus.Message = `admission webhook "check.example.com" denied the request: ` + webhook.ErrStatus.Message
	assert.Empty(t, CausesOf(webhook))

	policy := apierrors.NewInvalid(kinds.Job, "a", nil)
	policy.ErrStatus.Details.Causes = []metav1.StatusCause{{Message: "ValidatingAdmissionPolicy 'p' denied request: spec is immutable"}}
	assert.Empty(t, CausesOf(policy))
}

func TestRedactTakesOutEverySpellingOfAValue(t *testing.T) {
	desired := &unstructured.Unstructured{Object: map[string]any{"data": map[string]any{"password": "aHVudCJlcjI=", "user": "dQ==", "pin": int64(1234)}}}
	live := &corev1.Secret{Data: map[string][]byte{"password": []byte("earlier")}}
	for text, want := range map[string]string{
		`weak: hunt"er2, or aHVudCJlcjI=, or "hunt\"er2"`: `weak: (redacted), or (redacted), or "(redacted)"`,
		"was earlier":           "was (redacted)",
		"user u must be unique": "user (redacted) must be unique",
		".data.pin: expected string, got &value.valueUnstructured{Value:1234}": ".data.pin: expected string, got (redacted)",
	} {
		assert.Equal(t, want, Redact(text, desired, live))
	}
}
