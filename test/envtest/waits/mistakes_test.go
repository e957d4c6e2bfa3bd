package waits

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/reschedule"
	"github.com/kubewait/kubewait/waitfor"
)

var (
	readOwners  = rbacv1.PolicyRule{APIGroups: []string{ownerv1.GroupVersion.Group}, Resources: []string{"owners"}, Verbs: []string{"get", "list", "watch"}}
	patchStatus = rbacv1.PolicyRule{APIGroups: []string{ownerv1.GroupVersion.Group}, Resources: []string{"owners/status"}, Verbs: []string{"patch"}}
)

func onConfigMaps(verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: verbs}
}

func TestAnInvalidWaitIsATerminalErrorAndWritesNothing(t *testing.T) {
	s := newSpace(t)
	var svc service
	ok := svc.subject()
	cases := map[string]struct {
		waits []waitfor.Wait
		fix   string
	}{
		"name":       {[]waitfor.Wait{{Name: "not valid", For: ok}}, "set Name"},
		"repeated":   {[]waitfor.Wait{{Name: name, For: ok}, {Name: name, For: ok}}, "a name of its own"},
		"subject":    {[]waitfor.Wait{{Name: name}}, "set For"},
		"unnamed":    {[]waitfor.Wait{{Name: name, For: waitfor.Object(s.configMap(""), condition.Exists())}}, "set its name"},
		"negative":   {[]waitfor.Wait{{Name: name, For: ok, Timeout: -1}}, "set a positive one"},
		"reschedule": {[]waitfor.Wait{{Name: name, For: ok, Mode: hourly}}, "set Timeout, or the backoff's MaxAttempts"},
		"poll":       {[]waitfor.Wait{{Name: name, For: ok, Mode: waitfor.Poll(time.Second)}}, "set Timeout"},
		"path":       {[]waitfor.Wait{{Name: name, For: waitfor.Object(s.configMap("a"), condition.Field("{.data["))}}, "{.data["},
	}
	op := s.start(setup{reconcile: func(ctx context.Context, w *waitfor.Waiter, o *ownerv1.Owner) (reconcile.Result, error) {
		return w.Until(ctx, o, cases[o.Name].waits...).Result()
	}})
	for owner, tc := range cases {
		s.createOwner(owner)
		err := op.awaitError(owner)
		assert.ErrorContains(t, err, tc.fix)
		assert.ErrorIs(t, err, reconcile.TerminalError(nil))
	}
	assert.Empty(t, svc.called())
	assert.Zero(t, op.Requests.Count(testbed.Match{Verb: testbed.Write}))
}

// Such a name may come from the owner's spec, whose writer sees only the conditions.
func TestASubjectWithAnInvalidNameShowsOnTheOwner(t *testing.T) {
	s := newSpace(t)
	op := s.start(setup{wait: onObject(s.configMap("a/b"), condition.Exists(), waitfor.Wait{})})
	s.createOwner("a")
	assert.Contains(t, s.awaitReason("a", waitfor.ReasonCheckFailed).Message, `name "a/b"`)
	assert.NotErrorIs(t, op.awaitError("a"), reconcile.TerminalError(nil))
}

func TestAWaiterThatWasNotAddedSaysSo(t *testing.T) {
	s := newSpace(t)
	op := s.start(setup{unwired: true, wait: always(waitfor.Wait{For: new(service).subject()})})
	s.createOwner("a")
	assert.ErrorContains(t, op.awaitError("a"), "WatchesRawSource(waiter)")
}

func TestAWaiterServesOneController(t *testing.T) {
	s := newSpace(t)
	op := s.start(setup{wait: always(waitfor.Wait{For: new(service).subject()})})
	s.createOwner("a")
	s.awaitReason("a", waitfor.ReasonWaiting)
	assert.ErrorContains(t, op.waiter.Start(t.Context(), nil), "make one for each controller")
}

func TestACRDThatCannotHoldConditionsIsNamed(t *testing.T) {
	t.Parallel()
	type schema = apiextensionsv1.JSONSchemaProps
	object := func(fields map[string]schema) schema { return schema{Type: "object", Properties: fields} }
	text := schema{Type: "string"}
	partial := object(map[string]schema{"type": text, "status": text, "reason": text, "lastTransitionTime": text})
	for title, tc := range map[string]struct {
		subresource bool
		status      schema
		fix         string
	}{
		"no subresource": {false, object(nil), "+kubebuilder:subresource:status"},
		"no conditions":  {true, object(map[string]schema{"phase": text}), "regenerate and apply the CRD"},
		"a field pruned": {true, object(map[string]schema{
			"conditions": {Type: "array", Items: &apiextensionsv1.JSONSchemaPropsOrArray{Schema: &partial}},
		}), "has type, status, reason and message"},
	} {
		t.Run(title, func(t *testing.T) {
			s := newSpace(t)
			kind := testbed.NewKind("Widget")
			kind.Status = tc.subresource
			crd := kind.CRD()
			crd.Spec.Versions[0].Schema.OpenAPIV3Schema = new(object(map[string]schema{"status": tc.status}))
			testbed.InstallCRD(t, crd)
			var svc service
			op := s.start(setup{owner: kind.Object("", ""), reconcileAny: func(ctx context.Context, w *waitfor.Waiter, o client.Object) (reconcile.Result, error) {
				return w.Until(ctx, o, waitfor.Wait{Name: name, For: svc.subject()}).Result()
			}})
			s.create(kind.Object(s.ns, "a"))
			err := op.awaitError("a")
			assert.ErrorContains(t, err, tc.fix)
			assert.Error(t, client.IgnoreNotFound(err))
			op.settle() // A clock that restarted with each write would cause the next.
		})
	}
}

func TestAForbiddenKindIsReportedWithItsVerbs(t *testing.T) {
	t.Parallel()
	for title, tc := range map[string]struct {
		granted []rbacv1.PolicyRule
		mode    waitfor.Mode
		fix     string
	}{
		"await":               {nil, waitfor.Await(), "grant the operator get, list and watch on ConfigMap"},
		"await without watch": {[]rbacv1.PolicyRule{onConfigMaps("get", "list")}, waitfor.Await(), "get, list and watch"},
		"reschedule":          {nil, waitfor.Reschedule(reschedule.Every(time.Second)), "grant the operator get on ConfigMap"},
		"poll":                {nil, waitfor.Poll(time.Second), "grant the operator get on ConfigMap"},
	} {
		t.Run(title, func(t *testing.T) {
			s := newSpace(t)
			s.create(s.configMap("subject"))
			user := testbed.NewUser(t, append(tc.granted, readOwners, patchStatus)...)
			op := s.start(setup{user: user.Config, wait: onObject(s.configMap("subject"), condition.Exists(), waitfor.Wait{Mode: tc.mode, Timeout: time.Hour})})
			s.createOwner("a")

			stored := s.awaitReason("a", waitfor.ReasonCheckFailed)
			assert.Equal(t, metav1.ConditionUnknown, stored.Status)
			assert.Contains(t, stored.Message, tc.fix)
			assert.ErrorContains(t, op.awaitError("a"), tc.fix)
			require.Error(t, op.results("a")[0].err, "the very first reconcile says so")

			user.Grant(t, onConfigMaps("get", "list", "watch"))
			s.awaitReason("a", waitfor.ReasonMet)
		})
	}
}

func TestAForbiddenStatusWriteNamesItsVerb(t *testing.T) {
	s := newSpace(t)
	op := s.start(setup{user: testbed.NewUser(t, readOwners).Config, wait: always(waitfor.Wait{For: new(service).subject()})})
	s.createOwner("a")
	assert.ErrorContains(t, op.awaitError("a"), "grant the operator patch on the status subresource of Owner")
}

func TestASubjectThatTheCacheCannotServeIsNamed(t *testing.T) {
	s := newSpace(t)
	type unregistered struct{ corev1.ConfigMap }
	cases := map[string]struct {
		subject waitfor.Subject
		fix     string
	}{
		"outside":      {waitfor.Object(space{ns: "default"}.configMap("a"), condition.Exists()), "cache.Options.DefaultNamespaces"},
		"list-outside": {waitfor.Objects(&corev1.ConfigMapList{}, 1, condition.Exists(), client.InNamespace("default")), "cache.Options.DefaultNamespaces"},
		"no-namespace": {waitfor.Object(space{}.configMap("a"), condition.Deleted()), "set the namespace"},
		"no-index":     {waitfor.Objects(&corev1.ConfigMapList{}, 1, condition.Exists(), client.MatchingFields{"data.size": "a"}), "FieldIndexer"},
		"no-scheme":    {waitfor.Object(&unregistered{*s.configMap("a")}, condition.Exists()), "add the type to the manager's scheme"},
	}
	op := s.start(setup{wait: func(o *ownerv1.Owner) waitfor.Wait { return waitfor.Wait{Name: name, For: cases[o.Name].subject} }})
	for owner, tc := range cases {
		s.createOwner(owner)
		assert.ErrorContains(t, op.awaitError(owner), tc.fix)
	}
}

func TestAKindWhoseCRDArrivesLaterIsPickedUp(t *testing.T) {
	t.Parallel()
	for _, mode := range []waitfor.Mode{waitfor.Await(), waitfor.Reschedule(reschedule.Every(500 * time.Millisecond))} {
		t.Run(mode.String(), func(t *testing.T) {
			s := newSpace(t)
			kind := testbed.NewKind("Latecomer")
			op := s.start(setup{filtered: true, wait: onObject(kind.Object(s.ns, "subject"), condition.Exists(), waitfor.Wait{Mode: mode, Timeout: time.Hour})})
			s.createOwner("a")
			assert.Contains(t, s.awaitReason("a", waitfor.ReasonWaiting).Message, "not installed")

			testbed.InstallCRD(t, kind.CRD())
			s.create(kind.Object(s.ns, "subject"))
			s.awaitReason("a", waitfor.ReasonMet)
			if mode == waitfor.Await() {
				op.settle()
				s.remove(kind.Object(s.ns, "subject"))
				s.awaitReason("a", waitfor.ReasonWaiting)
			}
		})
	}
}

func TestAWaitThatIsMetByAMissingKindNoticesItsArrival(t *testing.T) {
	s := newSpace(t)
	kind := testbed.NewKind("Latecomer")
	s.start(setup{filtered: true, wait: onObject(kind.Object(s.ns, "subject"), condition.Deleted(), waitfor.Wait{})})
	s.createOwner("a")
	s.awaitReason("a", waitfor.ReasonMet)
	testbed.InstallCRD(t, kind.CRD())
	s.create(kind.Object(s.ns, "subject"))
	s.awaitReason("a", waitfor.ReasonWaiting)
}
