package faults

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/testbed"
)

// neighbourType marks the Secrets that the neighbour makes.
const neighbourType corev1.SecretType = "kubewait.example/neighbour"

const (
	freezeLabel   = "kubewait.example/frozen"
	freezeMessage = "a change freeze is in force"
)

// hostility is what a hostile neighbour does, while the owners' specs change.
var hostility = []fault{copies, fights, freezes, edits}

// neighbour is another tool in the cluster. It also checks that the workflow leaves its
// objects alone, and replaces none of its own without need.
type neighbour struct {
	world  *world
	client client.Client

	mu sync.Mutex
	// made has the neighbour's Secrets as it created them.
	made map[client.ObjectKey]*corev1.Secret
	// latest has the last version that was seen of each of the workflow's objects.
	latest map[dependentID]client.Object
}

// dependentID tells apart the objects of two owners that had the same name.
type dependentID struct{ name, ownerUID string }

func newNeighbour(w *world) *neighbour {
	require.NoError(w.t, installFreeze())
	n := &neighbour{
		world: w, client: client.WithFieldOwner(testbed.Client(), "neighbour"),
		made: map[client.ObjectKey]*corev1.Secret{}, latest: map[dependentID]client.Object{},
	}
	w.api.Intercept(testbed.Match{Verb: testbed.Write, Resource: "secrets"}, n.checkWrite)
	w.follow(&corev1.Secret{}, n.checkUID, w.namespace, w.elsewhere)
	w.follow(&appsv1.Deployment{}, n.checkUID, w.namespace)
	return n
}

func isNeighbours(obj client.Object) bool {
	secret, ok := obj.(*corev1.Secret)
	return ok && secret.Type == neighbourType
}

func (n *neighbour) checkWrite(_ context.Context, r testbed.Request, send testbed.Send) (*http.Response, error) {
	n.mu.Lock()
	_, foreign := n.made[client.ObjectKey{Namespace: r.Namespace, Name: r.Name}]
	n.mu.Unlock()
	if foreign {
		n.world.violate(foreignObjects, "the operator asked to %s", r.Action())
	}
	return send()
}

// assertUntouched looks at the objects themselves, whatever the requests were.
func (n *neighbour) assertUntouched() {
	t := n.world.t
	require.NotEmpty(t, n.made, "the neighbour found nothing to copy")
	for key, made := range n.made {
		now := &corev1.Secret{}
		assert.NoError(t, n.client.Get(t.Context(), key, now), "BROKEN: %s", foreignObjects)
		assert.Equal(t, made.ResourceVersion, now.ResourceVersion, "BROKEN: %s: %s", foreignObjects, key)
	}
}

// checkUID knows of one immutable field that owners change: the type of a Secret.
func (n *neighbour) checkUID(_, current client.Object) {
	if current == nil || isNeighbours(current) {
		return
	}
	id := dependentID{current.GetName(), current.GetLabels()[workflowName+".owner-uid"]}
	n.mu.Lock()
	previous := n.latest[id]
	n.latest[id] = current
	n.mu.Unlock()
	if previous == nil || previous.GetUID() == current.GetUID() {
		return
	}
	secret, isSecret := current.(*corev1.Secret)
	if typeChanged := isSecret && secret.Type != previous.(*corev1.Secret).Type; !typeChanged {
		n.world.violate(uidsLast, "%s was deleted and created again", id.name)
	}
}

// copies makes Secrets that have the metadata of the workflow's own: under a new name,
// with and without the owner reference, and under the same name in the other namespace.
func copies(s *storm) func() {
	n := s.neighbour
	for _, original := range n.workflowSecrets() {
		if !s.strikes() {
			continue
		}
		other := s.elsewhere
		if original.Namespace == other {
			other = s.namespace
		}
		for _, place := range []metav1.ObjectMeta{
			{Namespace: original.Namespace, Name: original.Name + "-copy"},
			{Namespace: original.Namespace, Name: original.Name + "-owned-copy", OwnerReferences: original.OwnerReferences},
			{Namespace: other, Name: original.Name},
		} {
			place.Labels, place.Annotations = original.Labels, original.Annotations
			n.create(&corev1.Secret{ObjectMeta: place, Type: neighbourType, Data: original.Data})
		}
	}
	return func() {}
}

func (n *neighbour) workflowSecrets() (secrets []corev1.Secret) {
	for _, namespace := range []string{n.world.namespace, n.world.elsewhere} {
		var list corev1.SecretList
		require.NoError(n.world.t, n.client.List(n.world.t.Context(), &list, client.InNamespace(namespace)))
		secrets = append(secrets, list.Items...)
	}
	return slices.DeleteFunc(secrets, func(secret corev1.Secret) bool { return isNeighbours(&secret) })
}

func (n *neighbour) create(secret *corev1.Secret) {
	secret = secret.DeepCopy()
	n.mu.Lock()
	defer n.mu.Unlock()
	if key := client.ObjectKeyFromObject(secret); n.made[key] == nil {
		require.NoError(n.world.t, n.client.Create(n.world.t.Context(), secret))
		n.made[key] = secret
	}
}

// fights overwrites fields that the workflow manages, twice in the round.
func fights(s *storm) func() {
	overwrite := func(obj client.Object, patch string) {
		if !s.strikes() {
			return
		}
		err := s.neighbour.client.Patch(s.t.Context(), obj, client.RawPatch(types.MergePatchType, []byte(patch)))
		if !apierrors.IsNotFound(err) && !isFrozen(err) {
			require.NoError(s.t, err)
		}
	}
	fight := func() {
		for _, r := range s.roles {
			overwrite(&corev1.Secret{ObjectMeta: s.named(r.name + ".near")}, `{"stringData":{"value":"of the neighbour"}}`)
			overwrite(&appsv1.Deployment{ObjectMeta: s.named(r.name + ".web")}, `{"spec":{"replicas":7}}`)
		}
	}
	fight()
	return fight
}

// freezes has admission refuse every update of a Secret or Deployment, in every other round.
func freezes(s *storm) func() {
	if s.round%2 == 1 {
		return func() {}
	}
	s.hits.Add(1)
	s.neighbour.setFreeze(true)
	return func() { s.neighbour.setFreeze(false) }
}

// setFreeze returns once admission has learnt of the change.
func (n *neighbour) setFreeze(frozen bool) {
	w := n.world
	label := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"labels":{%q:"%t"}}}`, freezeLabel, frozen))
	for _, namespace := range []string{w.namespace, w.elsewhere} {
		require.NoError(w.t, n.client.Patch(w.t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, label))
		trial := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "freeze-trial"}, Type: neighbourType}
		n.create(trial)
		w.await("admission learns of the freeze", func() error {
			return unless(isFrozen(n.client.Update(w.t.Context(), trial.DeepCopy(), client.DryRunAll)) == frozen)
		})
	}
}

func isFrozen(err error) bool { return err != nil && strings.Contains(err.Error(), freezeMessage) }

// installFreeze adds a policy that acts only in namespaces with freezeLabel.
var installFreeze = sync.OnceValue(func() error {
	ctx, cancel := context.WithTimeout(context.Background(), testbed.Patience)
	defer cancel()
	name := metav1.ObjectMeta{Name: "change-freeze"}
	policy := &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: name, Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{freezeLabel: "true"}},
			ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: admissionv1.RuleWithOperations{
				Operations: []admissionv1.OperationType{admissionv1.Update},
				Rule:       admissionv1.Rule{APIGroups: []string{"", "apps"}, APIVersions: []string{"v1"}, Resources: []string{"secrets", "deployments"}},
			}}},
		},
		Validations: []admissionv1.Validation{{Expression: "false", Message: freezeMessage}},
	}}
	binding := &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: name, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: name.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	}}
	return errors.Join(testbed.Client().Create(ctx, policy), testbed.Client().Create(ctx, binding))
})

// edits changes a mutable field of every workflow's objects, and at times an immutable one.
// It leaves the first rounds alone, so that there are objects to change.
func edits(s *storm) func() {
	if s.round <= buildRounds {
		return func() {}
	}
	for _, r := range s.roles {
		spec := fmt.Sprintf(`"value":"round %d"`, s.round)
		if s.intN(3) == 0 {
			spec += fmt.Sprintf(`,"count":%d`, s.round)
		}
		s.patchOwner(r.name, `{"spec":{`+spec+`}}`)
	}
	// The operator should meet the edit while the round's other faults last.
	time.Sleep(interval)
	return func() {}
}
