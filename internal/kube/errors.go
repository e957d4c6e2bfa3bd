package kube

import (
	"errors"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	minRecheck = time.Second
	maxRecheck = 30 * time.Second
)

// SetupError is a failed request that the operator's author must fix. Its text
// says how.
type SetupError struct{ error }

func (e *SetupError) Unwrap() error { return e.error }

// Misconfigured returns a *SetupError. Its arguments are those of fmt.Errorf.
func Misconfigured(format string, args ...any) error { return &SetupError{fmt.Errorf(format, args...)} }

// NotInstalledError says that the API server serves a kind in no version. It
// satisfies meta.IsNoMatchError.
type NotInstalledError struct {
	meta.NoKindMatchError
	// RetryIn is when to look again. It grows while the kind stays missing.
	RetryIn time.Duration
	// Unproven is set if only discovery says so, as when the operator may not read CRDs and
	// APIServices. The kind may then still exist, with its objects.
	Unproven bool
}

func (e *NotInstalledError) Unwrap() error { return &e.NoKindMatchError }

// NotServedError says that a kind is installed, but not served in the wanted
// version. Its objects may exist, so this is neither NotFound nor NoMatch.
type NotServedError struct {
	GVK schema.GroupVersionKind
	// Served has the versions that are served, if any.
	Served []string
	// RetryIn is when to look again. It grows while the version stays missing.
	RetryIn time.Duration
}

func (e *NotServedError) Error() string {
	text := fmt.Sprintf("version %s of %s is not served: serve it again", e.GVK.Version, e.GVK.GroupKind())
	if len(e.Served) > 0 {
		text += ", or use " + strings.Join(e.Served, " or ")
	}
	return text
}

// IsMissingKind reports whether err is a *NotInstalledError or a *NotServedError.
func IsMissingKind(err error) bool {
	return errors.As(err, new(*NotInstalledError)) || errors.As(err, new(*NotServedError))
}

// recheckIn returns when to look again for a kind that has been missing since the given time. The longer that has
// lasted, the longer the delay.
func recheckIn(since time.Time) time.Duration {
	return min(max(time.Since(since)/4, minRecheck), maxRecheck)
}

// unavailableError says that a kind is not served at the moment, though it may be installed. It takes the cause as
// text, since a wrapped NotFound or NoMatch would read as the absence of an object or a kind.
func unavailableError(gvk schema.GroupVersionKind, cause string) error {
	return fmt.Errorf("the API server does not serve %s at the moment: %s", gvk.GroupKind(), cause)
}

// forbidden returns a *SetupError that names the verbs to grant.
func forbidden(gvk schema.GroupVersionKind, verbs string, cause error) error {
	return Misconfigured("grant the operator %s on %s: %w", verbs, gvk.GroupKind(), cause)
}

// IsRBACRefusal reports whether err is for missing rights. Other refusals have the status Forbidden too, such as
// those of quotas and admission policies.
func IsRBACRefusal(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), " cannot ") &&
		strings.Contains(err.Error(), " in API group ")
}

// isMissingResource reports whether err is a 404 for the resource's URL, as opposed to one for an object.
func isMissingResource(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsNotFound(err) {
		return false
	}
	details := status.Status().Details
	return details == nil || details.Name == "" || apierrors.IsUnexpectedServerError(err)
}

// KeyError says that no object of a kind can have a namespace or name. It wraps a *SetupError.
type KeyError struct{ error }

func (e *KeyError) Unwrap() error { return e.error }

// CheckKey returns a *KeyError if no object can have the key. A kind may have stricter rules for its names, which
// only the API server knows.
func CheckKey(kind string, isNamespaced bool, key client.ObjectKey) error {
	if reasons := rest.IsValidPathSegmentName(key.Name); len(reasons) > 0 {
		return &KeyError{Misconfigured("the name %q %s: choose another", key.Name, reasons[0])}
	}
	switch {
	case !isNamespaced:
	case key.Namespace == "":
		return &KeyError{Misconfigured("%s is namespaced: set the namespace of %q", kind, key.Name)}
	case len(validation.IsDNS1123Label(key.Namespace)) > 0:
		return &KeyError{Misconfigured("the namespace %q cannot exist: use up to 63 lower-case letters, digits and "+
			"inner hyphens", key.Namespace)}
	}
	return nil
}
