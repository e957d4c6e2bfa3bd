package waits

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

var (
	readSecrets = rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"get", "list", "watch"}}
	readBoth    = rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets", "configmaps"}, Verbs: readSecrets.Verbs}
	hasPassword = condition.Field("{.data.password}")
)

func caching(kind client.Object, by cache.ByObject) func(*manager.Options) {
	return func(o *manager.Options) { o.Cache.ByObject = map[client.Object]cache.ByObject{kind: by} }
}

func cachingLabelled(kind client.Object) func(*manager.Options) {
	return caching(kind, cache.ByObject{Label: labels.SelectorFromSet(labels.Set{"cached": "yes"})})
}

// strippingPasswords has a Transform that changes only the ConfigMaps that have a password.
func strippingPasswords() func(*manager.Options) {
	return caching(&corev1.ConfigMap{}, cache.ByObject{Transform: func(obj any) (any, error) {
		delete(obj.(*corev1.ConfigMap).Data, "password")
		return obj, nil
	}})
}

// onConfigMapList waits for all the selected ConfigMaps to be labelled ready.
func onConfigMapList(atLeast int, opts ...client.ListOption) func() waitfor.Subject {
	return func() waitfor.Subject {
		return waitfor.Objects(&corev1.ConfigMapList{}, atLeast, labelledReady, opts...)
	}
}

// onSecrets waits for all the selected Secrets to be labelled ready.
func onSecrets(atLeast int, opts ...client.ListOption) func() waitfor.Subject {
	return func() waitfor.Subject { return waitfor.Objects(&corev1.SecretList{}, atLeast, labelledReady, opts...) }
}

// userWithRoles may reconcile owners and do what the rules say, in this namespace alone.
func (s space) userWithRoles(rules ...rbacv1.PolicyRule) testbed.User {
	user := testbed.NewUser(s.t)
	user.GrantIn(s.t, s.ns, append(rules, readOwners, patchStatus)...)
	return user
}

func TestAnObjectOutsideTheCachesSelectorIsMetOnItsEvent(t *testing.T) {
	t.Parallel()
	for title, tc := range map[string]struct{ restarts, verdictOnly bool }{
		"by default": {}, "after a restart": {restarts: true}, "with VerdictOnly": {verdictOnly: true},
	} {
		t.Run(title, func(t *testing.T) {
			s := newSpace(t)
			with := setup{
				wait: onObject(s.configMap("late"), labelledReady, waitfor.Wait{VerdictOnly: tc.verdictOnly}),
				user: s.userWithRoles(readBoth).Config, manager: cachingLabelled(&corev1.ConfigMap{}), filtered: true,
			}
			op := s.start(with)
			s.createOwner("a")
			assert.Contains(t, s.awaitReason("a", waitfor.ReasonWaiting).Message, "does not exist")
			if tc.restarts {
				op.Stop()
				op = s.start(with)
				testbed.Eventually(t, func(c *assert.CollectT) { assert.NotEmpty(c, op.results("a")) })
			}
			op.settle()
			s.createLabelled(s.configMap("late"), "ready=yes")
			s.awaitReason("a", waitfor.ReasonMet)

			s.patch(s.configMap("late"), `{"metadata":{"labels":{"cached":"yes","ready":"no"}}}`)
			s.awaitReason("a", waitfor.ReasonWaiting)
			op.settle()
			s.patch(s.configMap("late"), `{"metadata":{"labels":{"cached":null,"ready":"yes"}}}`)
			s.awaitReason("a", waitfor.ReasonMet)
			s.remove(s.configMap("late"))
			s.awaitReason("a", waitfor.ReasonWaiting)
		})
	}
}

func TestAnObjectOutsideTheCachesSelectorIsNotTakenForDeleted(t *testing.T) {
	s := newSpace(t)
	s.create(s.configMap("hidden"))
	s.start(setup{wait: onObject(s.configMap("hidden"), condition.Deleted(), waitfor.Wait{}), manager: cachingLabelled(&corev1.ConfigMap{})})
	s.createOwner("a")
	assert.Contains(t, s.awaitReason("a", waitfor.ReasonWaiting).Message, "still exists")
	s.remove(s.configMap("hidden"))
	s.awaitReason("a", waitfor.ReasonMet)
}

func TestAnUnreadyMemberOutsideTheCachesSelectorHoldsASelection(t *testing.T) {
	t.Parallel()
	for title, tc := range map[string]struct{ verdictOnly, noNamespace bool }{
		"by default": {}, "with VerdictOnly": {verdictOnly: true}, "with no namespace": {noNamespace: true},
	} {
		t.Run(title, func(t *testing.T) {
			s := newSpace(t)
			opts := []client.ListOption{client.MatchingLabels{"app": s.ns}}
			if !tc.noNamespace {
				opts = append(opts, client.InNamespace(s.ns))
			}
			s.createLabelled(s.configMap("seen"), "ready=yes,cached=yes,app="+s.ns)
			op := s.start(setup{
				wait:    on(onConfigMapList(1, opts...), waitfor.Wait{VerdictOnly: tc.verdictOnly}),
				manager: cachingLabelled(&corev1.ConfigMap{}), filtered: true,
			})
			s.createOwner("a")
			s.awaitReason("a", waitfor.ReasonMet)
			op.settle()
			s.createLabelled(s.configMap("hidden"), "app="+s.ns)
			assert.Contains(t, s.awaitReason("a", waitfor.ReasonWaiting).Message, "1 of 2 met; ConfigMap "+s.ns+"/hidden")
			s.setReady(s.configMap("hidden"), "yes")
			s.awaitReason("a", waitfor.ReasonMet)

			s.patch(s.configMap("seen"), `{"metadata":{"labels":{"cached":null,"ready":"no"}}}`)
			s.awaitReason("a", waitfor.ReasonWaiting)
			s.patch(s.configMap("seen"), `{"metadata":{"labels":{"app":null}}}`)
			assert.Contains(t, s.awaitReason("a", waitfor.ReasonMet).Message, "1 of 1 met")
		})
	}
}

func TestAFieldIndexSelectsWhateverItsName(t *testing.T) {
	t.Parallel()
	for title, tc := range map[string]struct {
		object func(space, string) client.Object
		list   func() client.ObjectList
	}{
		"ConfigMaps": {func(s space, name string) client.Object { return s.configMap(name) }, func() client.ObjectList { return &corev1.ConfigMapList{} }},
		"Secrets":    {func(s space, name string) client.Object { return s.secret(name) }, func() client.ObjectList { return &corev1.SecretList{} }},
	} {
		t.Run(title, func(t *testing.T) {
			s := newSpace(t)
			s.createLabelled(tc.object(s, "ours"), "team=shop")
			s.createLabelled(tc.object(s, "theirs"), "team=bank")
			op := s.prepare(setup{wait: on(func() waitfor.Subject {
				return waitfor.Objects(tc.list(), 0, condition.Deleted(), client.InNamespace(s.ns), client.MatchingFields{"status.phase": "shop"})
			}, waitfor.Wait{})})
			require.NoError(t, op.GetFieldIndexer().IndexField(t.Context(), tc.object(s, ""), "status.phase", func(o client.Object) []string {
				return []string{o.GetLabels()["team"]}
			}))
			op.Run()
			s.createOwner("a")
			assert.Contains(t, s.awaitReason("a", waitfor.ReasonWaiting).Message, "0 of 1 met")
			op.settle()
			s.remove(tc.object(s, "ours"))
			assert.Contains(t, s.awaitReason("a", waitfor.ReasonMet).Message, "none exist")
		})
	}
}

func TestASelectionWithNoNamespaceCoversThoseOfTheCache(t *testing.T) {
	t.Parallel()
	for title, tc := range map[string]struct{ ofSecrets, underRoles bool }{
		"with access to all": {}, "under Roles alone": {underRoles: true},
		"Secrets, with access to all": {ofSecrets: true}, "Secrets, under Roles alone": {true, true},
	} {
		t.Run(title, func(t *testing.T) {
			s := newSpace(t)
			object, subject := func(s space) client.Object { return s.configMap("in-" + s.ns) }, onConfigMapList
			if tc.ofSecrets {
				object, subject = func(s space) client.Object { return s.secret("in-" + s.ns) }, onSecrets
			}
			s.createLabelled(object(space{t, testbed.Namespace(t)}), "app="+s.ns)
			s.createLabelled(object(s), "app="+s.ns)
			with := setup{wait: on(subject(1, client.MatchingLabels{"app": s.ns}), waitfor.Wait{})}
			if tc.underRoles {
				with.user = s.userWithRoles(readBoth).Config
			}
			op := s.start(with)
			s.createOwner("a")
			assert.Contains(t, s.awaitReason("a", waitfor.ReasonWaiting).Message, "0 of 1 met")
			op.settle()
			s.setReady(object(s), "yes")
			s.awaitReason("a", waitfor.ReasonMet)
		})
	}
}

func TestAnObjectThatIsGrantedAndCachedByNameIsAwaited(t *testing.T) {
	s := newSpace(t)
	byName := readBoth
	byName.ResourceNames = []string{"settings"}
	op := s.start(setup{
		wait:    onObject(s.configMap("settings"), condition.Exists(), waitfor.Wait{}),
		user:    s.userWithRoles(byName).Config,
		manager: caching(&corev1.ConfigMap{}, cache.ByObject{Field: fields.OneTermEqualSelector("metadata.name", "settings")}),
	})
	s.createOwner("a")
	s.awaitReason("a", waitfor.ReasonWaiting)
	op.settle()
	s.create(s.configMap("settings"))
	s.awaitReason("a", waitfor.ReasonMet)
}

func TestATransformGivesNoFalseAnswer(t *testing.T) {
	t.Parallel()
	one := func(c condition.Condition) func(space) waitfor.Subject {
		return func(s space) waitfor.Subject { return waitfor.Object(s.configMap("login"), c) }
	}
	all := func(s space) waitfor.Subject {
		return waitfor.Objects(&corev1.ConfigMapList{}, 1, hasPassword, client.InNamespace(s.ns))
	}
	for title, tc := range map[string]struct {
		subject                                  func(space) waitfor.Subject
		negated, verdictOnly, restarts, isAbsent bool
	}{
		"one object":                   {subject: one(hasPassword)},
		"VerdictOnly":                  {subject: one(hasPassword), verdictOnly: true},
		"negated":                      {subject: one(condition.Not(hasPassword)), negated: true},
		"changed during a restart":     {subject: one(hasPassword), restarts: true},
		"created later":                {subject: one(hasPassword), isAbsent: true},
		"a selection":                  {subject: all},
		"a selection with VerdictOnly": {subject: all, verdictOnly: true},
		"a member that joins later":    {subject: all, verdictOnly: true, isAbsent: true},
	} {
		t.Run(title, func(t *testing.T) {
			s := newSpace(t)
			without, withPassword := waitfor.ReasonWaiting, waitfor.ReasonMet
			if tc.negated {
				without, withPassword = withPassword, without
			}
			if !tc.isAbsent { // Until it has a password, the cache's form is the right one.
				s.create(&corev1.ConfigMap{ObjectMeta: s.meta("login"), Data: map[string]string{"user": "shop"}})
			}
			with := setup{wait: on(func() waitfor.Subject { return tc.subject(s) }, waitfor.Wait{VerdictOnly: tc.verdictOnly}), manager: strippingPasswords()}
			op := s.start(with)
			s.createOwner("a")
			s.awaitReason("a", without)
			op.settle()
			if tc.restarts {
				op.Stop()
			}
			if tc.isAbsent {
				s.create(&corev1.ConfigMap{ObjectMeta: s.meta("login"), Data: map[string]string{"password": "x"}})
			} else {
				s.patch(s.configMap("login"), `{"data":{"password":"x"}}`)
			}
			if tc.restarts {
				op = s.start(with)
			}
			s.awaitReason("a", withPassword)
			op.settle()
			s.patch(s.configMap("login"), `{"data":{"password":null}}`)
			s.awaitReason("a", without)
		})
	}
}

func TestRevokedAccessIsReportedWithNoFurtherEvent(t *testing.T) {
	t.Parallel()
	for title, subject := range map[string]func(space) waitfor.Subject{
		"a Secret":         func(s space) waitfor.Subject { return waitfor.Object(s.secret("late"), labelledReady) },
		"a missing object": func(s space) waitfor.Subject { return waitfor.Object(s.configMap("late"), labelledReady) },
		"a cached object":  func(s space) waitfor.Subject { return waitfor.Object(s.configMap("cached"), labelledReady) },
		"a selection":      func(s space) waitfor.Subject { return onConfigMapList(1, client.InNamespace(s.ns))() },
	} {
		t.Run(title, func(t *testing.T) {
			s := newSpace(t)
			s.create(s.configMap("cached"))
			user := testbed.NewUser(t, readOwners, patchStatus)
			revoke := user.Grant(t, readBoth)
			op := s.start(setup{user: user.Config, filtered: true, wait: on(func() waitfor.Subject { return subject(s) }, waitfor.Wait{})})
			s.createOwner("a")
			s.awaitReason("a", waitfor.ReasonWaiting)
			op.settle()
			revoke()
			op.Requests.CutWatches(testbed.Match{Resource: "secrets"})
			op.Requests.CutWatches(testbed.Match{Resource: "configmaps"})
			s.createLabelled(s.secret("late"), "ready=yes")
			s.createLabelled(s.configMap("late"), "ready=yes")
			s.setReady(s.configMap("cached"), "yes")
			assert.Contains(t, s.awaitReason("a", waitfor.ReasonCheckFailed).Message, "forbidden")

			user.Grant(t, readBoth)
			s.awaitReason("a", waitfor.ReasonMet)
		})
	}
}

// withdrawVersion leaves the kind served only as v2.
func withdrawVersion(s space, kind testbed.Kind) {
	crd := kind.CRD()
	next := *crd.Spec.Versions[0].DeepCopy()
	next.Name, next.Storage, crd.Spec.Versions[0].Served = "v2", false, false
	crd.Spec.Versions = append(crd.Spec.Versions, next)
	testbed.InstallCRD(s.t, crd)
}

func TestAKindThatIsServedNoMoreIsNotAbsence(t *testing.T) {
	t.Parallel()
	for title, tc := range map[string]struct {
		withdraw  func(space, testbed.Kind)
		condition condition.Condition
		says      string
	}{
		"removed":    {func(s space, kind testbed.Kind) { s.remove(kind.CRD()) }, labelledReady, "not installed"},
		"not served": {withdrawVersion, condition.Deleted(), "is not served: serve it again, or use v2"},
	} {
		for _, mode := range []waitfor.Mode{waitfor.Await(), waitfor.Poll(time.Second)} {
			t.Run(title+" "+mode.String(), func(t *testing.T) {
				s, kind := newSpace(t), testbed.NewKind("Widget")
				testbed.InstallCRD(t, kind.CRD())
				s.create(kind.Object(s.ns, "subject"))
				var messages sync.Map // A change to the text alone is not saved at once.
				s.start(setup{
					options: []waitfor.Option{waitfor.WithPollBudget(0)},
					reconcile: func(ctx context.Context, w *waitfor.Waiter, o *ownerv1.Owner) (reconcile.Result, error) {
						out := w.Until(ctx, o, onObject(kind.Object(s.ns, "subject"), tc.condition, waitfor.Wait{Mode: mode, Timeout: time.Hour})(o))
						latest, _ := out.Condition(name)
						messages.Store(o.Name, latest.Reason+": "+latest.Message)
						return out.Result()
					},
				})
				s.createOwner("old")
				s.awaitReason("old", waitfor.ReasonWaiting)
				tc.withdraw(s, kind)
				testbed.Eventually(t, func(c *assert.CollectT) {
					assert.ErrorContains(c, testbed.Client().Get(t.Context(), client.ObjectKey{Namespace: s.ns, Name: "subject"}, kind.Object("", "")), "could not find the requested resource")
				})
				s.createOwner("new")
				for _, owner := range []string{"new", "old"} {
					testbed.Eventually(t, func(c *assert.CollectT) {
						message, _ := messages.Load(owner)
						assert.Regexp(c, "^Waiting: .*"+tc.says, message)
					})
				}
			})
		}
	}
}
