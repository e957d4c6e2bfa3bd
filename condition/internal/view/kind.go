package view

import (
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
)

// UnknownGroup is the group of an object that does not tell its own. It is not
// a valid group name, so it cannot be mistaken for the core group.
const UnknownGroup = "?"

// groupsByPackage names the groups of API packages that are not linked here.
var groupsByPackage = map[string]string{
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions": "apiextensions.k8s.io",
	"k8s.io/kube-aggregator/pkg/apis/apiregistration":       "apiregistration.k8s.io",
	"sigs.k8s.io/gateway-api/apis":                          "gateway.networking.k8s.io",
}

// builtIn returns a scheme of the built-in kinds. It is not client-go's own, because users add to that one
// without a lock.
var builtIn = sync.OnceValue(func() *runtime.Scheme {
	s := runtime.NewScheme()
	utilruntime.Must(clientgoscheme.AddToScheme(s))
	return s
})

// goType is what an object's Go type says about it.
type goType struct {
	gvk   schema.GroupVersionKind
	shape *shape
}

var goTypes sync.Map // reflect.Type to *goType

// goTypeOf returns the kind and shape of obj's Go type, which are worked out once per type.
func goTypeOf(obj runtime.Object) *goType {
	t := reflect.TypeOf(obj)
	known, ok := goTypes.Load(t)
	if !ok {
		known, _ = goTypes.LoadOrStore(t, &goType{gvk: kindOfType(t), shape: shapeOf(t)})
	}
	return known.(*goType)
}

// kindOfType derives a kind from a Go type, for objects whose TypeMeta is empty.
func kindOfType(t reflect.Type) schema.GroupVersionKind {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t == reflect.TypeFor[metav1.PartialObjectMetadata]() {
		return schema.GroupVersionKind{Group: UnknownGroup}
	}
	if obj, ok := reflect.New(t).Interface().(runtime.Object); ok && strings.HasPrefix(t.PkgPath(), "k8s.io/api/") {
		if kinds, _, err := builtIn().ObjectKinds(obj); err == nil {
			return kinds[0]
		}
	}
	return kindInPackage(t.PkgPath(), t.Name())
}

// kindInPackage derives a kind from the package and name of a Go type that client-go does not have. The group
// is UnknownGroup unless groupsByPackage lists the package.
func kindInPackage(pkg, name string) schema.GroupVersionKind {
	if group, ok := groupsByPackage[path.Dir(pkg)]; ok {
		return schema.GroupVersionKind{Group: group, Version: path.Base(pkg), Kind: name}
	}
	return schema.GroupVersionKind{Group: UnknownGroup, Kind: name}
}

// kindOfText parses an object's apiVersion and kind. An empty apiVersion gives UnknownGroup.
func kindOfText(apiVersion, kind string) schema.GroupVersionKind {
	group, version, ok := strings.Cut(apiVersion, "/")
	switch {
	case apiVersion == "":
		group = UnknownGroup
	case !ok:
		group, version = "", apiVersion
	}
	return schema.GroupVersionKind{Group: group, Version: version, Kind: kind}
}

// KindsWithNoStatus lists the built-in kinds that have no status in any version.
func KindsWithNoStatus() []schema.GroupKind {
	hasStatus := map[schema.GroupKind]bool{}
	for gvk, t := range builtIn().AllKnownTypes() {
		_, has := t.FieldByName("Status")
		hasStatus[gvk.GroupKind()] = has || hasStatus[gvk.GroupKind()]
	}
	maps.DeleteFunc(hasStatus, func(_ schema.GroupKind, has bool) bool { return has })
	return slices.Collect(maps.Keys(hasStatus))
}

// IsBuiltInGroup reports whether client-go has the Go types of a group.
func IsBuiltInGroup(group string) bool { return builtIn().IsGroupRegistered(group) }
