package watch

import (
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

const (
	watchVerbs = "get, list and watch"

	minRecheck = time.Second
	maxRecheck = 30 * time.Second
)

// SetupError is a failed read that the operator's author must fix. Its text
// says how.
type SetupError struct{ error }

func (e *SetupError) Unwrap() error { return e.error }

// NotInstalledError says that the API server does not serve a kind. It
// satisfies meta.IsNoMatchError.
type NotInstalledError struct {
	meta.NoKindMatchError
	// RetryIn is when to look again. It grows while the kind stays missing.
	RetryIn time.Duration
}

func (e *NotInstalledError) Unwrap() error { return &e.NoKindMatchError }

func notInstalled(gvk schema.GroupVersionKind, since time.Time) *NotInstalledError {
	return &NotInstalledError{
		NoKindMatchError: meta.NoKindMatchError{GroupKind: gvk.GroupKind(), SearchedVersions: []string{gvk.Version}},
		RetryIn:          recheckIn(since),
	}
}

// recheckIn paces the timers that stand in for events: the longer something has
// been amiss, the less often it is looked at.
func recheckIn(since time.Time) time.Duration {
	return min(max(time.Since(since)/4, minRecheck), maxRecheck)
}

func forbidden(gvk schema.GroupVersionKind, verbs string, cause error) error {
	return &SetupError{fmt.Errorf("grant the operator %s on %s: %w", verbs, gvk.GroupKind(), cause)}
}

func noNamespace(gvk schema.GroupVersionKind, key client.ObjectKey) error {
	return &SetupError{fmt.Errorf("%s is namespaced: set the namespace of %q", gvk.Kind, key.Name)}
}

// explainCache adds the fix to the cache's refusals, which have no type.
func explainCache(err error, namespace string) error {
	switch {
	case err == nil || apierrors.IsNotFound(err):
		return err
	case strings.Contains(err.Error(), "unknown namespace"):
		return &SetupError{fmt.Errorf("namespace %q is outside the manager's cache: add it to cache.Options.DefaultNamespaces, "+
			"or use Reschedule or Poll, which read uncached: %w", namespace, err)}
	case strings.Contains(err.Error(), "Index with name"), strings.Contains(err.Error(), "field matches are not supported"):
		return &SetupError{fmt.Errorf("the cache cannot serve this field selector: add an index with the manager's FieldIndexer, "+
			"or select by label: %w", err)}
	}
	return err
}

// GVK returns the kind of an object, or of a list's items.
func GVK(obj runtime.Object, scheme *runtime.Scheme) (schema.GroupVersionKind, error) {
	gvk, err := apiutil.GVKForObject(obj, scheme)
	if err != nil {
		return gvk, &SetupError{fmt.Errorf("cannot tell the kind of %T: add the type to the manager's scheme, "+
			"or set apiVersion and kind on an unstructured or metadata-only object: %w", obj, err)}
	}
	if _, isList := obj.(client.ObjectList); isList && meta.IsListType(obj) {
		gvk.Kind = strings.TrimSuffix(gvk.Kind, "List")
	}
	return gvk, nil
}
