package inventory

import (
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
)

var (
	marks      = Labels{Owner: "shop.example.com/app.owner-uid"}
	configKind = kinds.Kind{GVK: corev1.SchemeGroupVersion.WithKind("ConfigMap"), GoType: reflect.TypeFor[*corev1.ConfigMap]()}
	configKey  = client.ObjectKey{Namespace: "shop", Name: "config"}
)

func configAt(version string) client.Object {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Namespace: configKey.Namespace, Name: configKey.Name, ResourceVersion: version, Labels: map[string]string{marks.Owner: "owner"},
	}}
}

// shown returns the version of the object that the owner has, or "" for none.
func shown(s *store, owner types.UID) string {
	found := map[client.ObjectKey]*Item{}
	s.copyTo(found, owner, func(*Item) bool { return true })
	if obj := found[configKey]; obj != nil {
		return obj.Object().GetResourceVersion()
	}
	return ""
}

func TestStoreNeverGoesBack(t *testing.T) {
	inputs := map[string]func(s *store, version string){
		"list":       func(s *store, version string) { s.takeList("shop", []client.Object{configAt(version)}, version) },
		"wide list":  func(s *store, version string) { s.takeList(AllNamespaces, []client.Object{configAt(version)}, version) },
		"wide event": func(s *store, version string) { s.takeEvent(AllNamespaces, configAt(version), false) },
		"empty list": func(s *store, version string) { s.takeList("shop", nil, version) },
		"event":      func(s *store, version string) { s.takeEvent("shop", configAt(version), false) },
		"deletion":   func(s *store, version string) { s.takeEvent("shop", configAt(version), true) },
		"bookmark":   func(s *store, version string) { s.advance("shop", version) },
		"reply":      func(s *store, version string) { s.takeReply(configKey, configAt(version), version) },
		"absence":    func(s *store, version string) { s.takeReply(configKey, nil, version) },
	}
	for history, want := range map[string]string{
		"list@1, event@2":                               "2",
		"list@1, reply@3, event@2":                      "3",
		"list@1, reply@3, event@3, event@4":             "4",
		"list@1, event@3, reply@2":                      "3",
		"list@1, absence@3, event@2":                    "",
		"list@1, absence@3, reply@2":                    "",
		"list@1, absence@2, deletion@2, event@3":        "3",
		"list@1, deletion@3, reply@2":                   "",
		"list@1, reply@3, deletion@2":                   "3",
		"reply@3, list@2":                               "3",
		"reply@3, empty list@2":                         "3",
		"reply@3, empty list@4":                         "",
		"absence@3, list@2":                             "",
		"empty list@1, bookmark@5, reply@4":             "",
		"list@1, event@4, wide list@2, wide event@3":    "4",
		"list@1, deletion@4, wide list@2, wide event@3": "",
		"list@1, deletion@2, wide list@4, event@3":      "4",
		"list@1, event@4, wide list@2, wide event@5":    "5",
		"list@1, empty list@2":                          "",
		// etcd is restored.
		"list@8, reply@9, list@2":      "2",
		"wide list@8, list@2, event@3": "3",
	} {
		s := newStore(configKind, marks)
		for input := range strings.SplitSeq(history, ", ") {
			name, version, _ := strings.Cut(input, "@")
			inputs[name](s, version)
		}
		assert.Equal(t, want, shown(s, "owner"), history)
	}
}

func TestAListAfterAGapTellsOnlyOfWhatHasChanged(t *testing.T) {
	s, first, second := newStore(configKind, marks), configAt("1"), configAt("3")
	assert.Empty(t, s.takeList("shop", []client.Object{first}, "1"), "nobody has read the namespace yet")
	assert.Empty(t, s.takeList(AllNamespaces, []client.Object{first}, "2"))
	changes := s.takeList(AllNamespaces, []client.Object{second}, "3")
	require.Len(t, changes, 1)
	assert.Equal(t, []string{"1", "3"}, []string{changes[0].old.GetResourceVersion(), changes[0].current.GetResourceVersion()})
	changes = s.takeList(AllNamespaces, nil, "4")
	require.Len(t, changes, 1)
	assert.Nil(t, changes[0].current)
}

func TestStoreKeepsNothingOfAnObjectThatHasGone(t *testing.T) {
	s := newStore(configKind, marks)
	s.takeList("shop", []client.Object{configAt("1")}, "1")
	s.takeReply(configKey, nil, "3")
	s.advance("shop", "3")
	assert.Empty(t, s.objects)
	assert.Empty(t, s.byOwner)
	assert.Empty(t, s.ahead)
}

func TestObjectOfAMovedOwnerIsFoundUnderBothUIDs(t *testing.T) {
	s, moved := newStore(configKind, marks), configAt("1")
	moved.SetOwnerReferences([]metav1.OwnerReference{{UID: "successor", Controller: new(true)}})
	s.takeList("shop", []client.Object{moved}, "1")
	assert.Equal(t, []string{"1", "1"}, []string{shown(s, "owner"), shown(s, "successor")})

	s.takeEvent("shop", configAt("2"), false)
	assert.Equal(t, []string{"2", ""}, []string{shown(s, "owner"), shown(s, "successor")})
}

func TestHeldObjectComesBackWhole(t *testing.T) {
	config := configAt("1").(*corev1.ConfigMap)
	config.Data = map[string]string{"key": "value"}
	config.SetGroupVersionKind(configKind.GVK)
	assert.Equal(t, config, marks.newItem(config).compact(&configKind).Object())

	// It inherits an encoder from its metadata, which would lose its spec.
	custom := &ownerv1.Owner{Spec: ownerv1.OwnerSpec{Value: "value"}}
	assert.Equal(t, custom, marks.newItem(custom).compact(&kinds.Kind{GoType: reflect.TypeOf(custom)}).Object())
}
