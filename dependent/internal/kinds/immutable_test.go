package kinds

import (
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/kubewait/kubewait/dependent/internal/fields"
)

// documentedFields has the API's own text on each field of a type, and of its spec, by dotted path.
func documentedFields(t reflect.Type, prefix string, into map[string]string) {
	documented, _ := reflect.New(t).Interface().(interface{ SwaggerDoc() map[string]string })
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case documented == nil, name == "kind", name == "metadata", name == "status":
		case name == "" && field.Type.Kind() == reflect.Struct:
			documentedFields(field.Type, prefix, into)
		default:
			into[prefix+name] = documented.SwaggerDoc()[name]
			if field.Type.Kind() == reflect.Struct && (name == "spec" || name == "pool") {
				documentedFields(field.Type, prefix+name+".", into)
			}
		}
	}
}

func TestImmutableFieldsAgreeWithTheAPIsTypes(t *testing.T) {
	saysImmutable := regexp.MustCompile(`(?i)(is|are) immutable|immutable after|cannot be (updated|changed)\.`)
	mayChangeAllTheSame := []string{
		"CertificateSigningRequest spec", // The API server ignores a change, and so refuses none.
		"CSIDriver spec.fsGroupPolicy", "CSIDriver spec.podInfoOnMount", "CSIDriver spec.storageCapacity",
	}
	seen := map[schema.GroupKind]bool{}
	for gvk, goType := range scheme.Scheme.AllKnownTypes() {
		if _, isStored := goType.FieldByName("ObjectMeta"); !isStored || gvk.Version != "v1" {
			continue
		}
		seen[gvk.GroupKind()] = true
		documented, groups := map[string]string{}, immutableFields[gvk.GroupKind()]
		documentedFields(goType, "", documented)
		for path, text := range documented {
			isListed := slices.ContainsFunc(slices.Concat(groups...), fields.At(strings.Split(path, ".")...).IsWithin)
			isExempt := slices.ContainsFunc(mayChangeAllTheSame, func(e string) bool { return strings.HasPrefix(gvk.Kind+" "+path, e) })
			assert.True(t, isListed || isExempt || !saysImmutable.MatchString(text), "%s %s is missing", gvk.Kind, path)
		}
		for _, group := range groups {
			exists := func(path fields.Path) bool {
				_, has := documented[strings.Join(path.Names(), ".")]
				return has || path.String() == "spec.scheduling" // A Job has that from k8s.io/api v0.37.
			}
			assert.True(t, slices.ContainsFunc(group, exists), "%s has none of %v", gvk.Kind, group)
		}
	}
	for kind := range immutableFields {
		assert.True(t, seen[kind], "%v is no kind", kind)
	}
}
