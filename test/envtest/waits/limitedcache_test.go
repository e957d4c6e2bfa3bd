package waits

import (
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

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

var (
	readSecrets = rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"get", "list", "watch"}}
	hasPassword = condition.Field("{.data.password}")
)

func cachingSecrets(by cache.ByObject) func(*manager.Options) {
	return func(o *manager.Options) { o.Cache.ByObject = map[client.Object]cache.ByObject{&corev1.Secret{}: by} }
}

func cachingLabelledSecrets() func(*manager.Options) {
	return cachingSecrets(cache.ByObject{Label: labels.SelectorFromSet(labels.Set{"cached": "yes"})})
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

func TestAnObjectOutsideTheCachesSelectorIsFoundAndTheOptionIsNamed(t *testing.T) {
	t.Parallel()
	for title, knownFromTheStart := range map[string]bool{"the selector shows at the start": true, "it shows only later": false} {
		t.Run(title, func(t *testing.T) {
			s := newSpace(t)
			op := s.start(setup{user: s.userWithRoles(readSecrets).Config, manager: cachingLabelledSecrets(), wait: func(o *ownerv1.Owner) waitfor.Wait {
				return waitfor.Wait{Name: name, For: waitfor.Object(s.secret(o.Name), labelledReady)}
			}})
			if !knownFromTheStart {
				s.createOwner("earlier")
				s.awaitReason("earlier", waitfor.ReasonWaiting)
			}
			s.create(s.secret("a"))
			s.createOwner("a")
			message := s.awaitReason("a", waitfor.ReasonWaiting).Message
			assert.Contains(t, message, "waitfor.WithoutCache")
			assert.NotContains(t, message, "does not exist")

			s.setReady(s.secret("a"), "yes")
			s.awaitReason("a", waitfor.ReasonMet)
			op.settle()
			assert.Equal(t, 2, op.Requests.Count(testbed.Match{Verb: "get", Resource: "secrets", Name: "a"}), "one found the Secret, and one its change")

			s.remove(s.secret("a"))
			assert.Contains(t, s.awaitReason("a", waitfor.ReasonWaiting).Message, "does not exist")
		})
	}
}

func TestAnObjectThatIsCreatedOutsideTheCachesSelectorWakesItsOwner(t *testing.T) {
	s := newSpace(t)
	s.create(s.secret("unrelated")) // Its absence from the cache gives the selector away.
	op := s.start(setup{
		wait: onObject(s.secret("late"), condition.Exists(), waitfor.Wait{}),
		user: s.userWithRoles(readSecrets).Config, manager: cachingLabelledSecrets(),
	})
	s.createOwner("a")
	s.awaitReason("a", waitfor.ReasonWaiting)
	op.settle()
	s.create(s.secret("late"))
	assert.Contains(t, s.awaitReason("a", waitfor.ReasonMet).Message, "waitfor.WithoutCache")
}

func TestALimitThatOneWaitFindsWakesTheOthers(t *testing.T) {
	t.Parallel()
	onOwnSecret := func(s space) func(*ownerv1.Owner) waitfor.Wait {
		return func(o *ownerv1.Owner) waitfor.Wait {
			return waitfor.Wait{Name: name, For: waitfor.Object(s.secret(o.Name), hasPassword)}
		}
	}
	for title, limit := range map[string]func(*manager.Options){
		"a selector": cachingSecrets(cache.ByObject{Label: labels.SelectorFromSet(labels.Set{"hidden": "no"})}),
		"a transform": cachingSecrets(cache.ByObject{Transform: func(obj any) (any, error) {
			delete(obj.(*corev1.Secret).Data, "password")
			return obj, nil
		}}),
	} {
		t.Run(title, func(t *testing.T) {
			s := newSpace(t)
			harmless := s.secret("harmless")
			harmless.StringData = map[string]string{"user": "shop"}
			s.createLabelled(harmless, "hidden=no")
			op := s.start(setup{wait: onOwnSecret(s), user: s.userWithRoles(readSecrets).Config, manager: limit})
			for _, owner := range []string{"harmless", "misled"} {
				s.createOwner(owner)
				s.awaitReason(owner, waitfor.ReasonWaiting)
			}
			op.settle()
			for _, secret := range []*corev1.Secret{s.secret("misled"), s.secret("finder")} {
				secret.StringData = map[string]string{"user": "shop", "password": "x"}
				s.create(secret)
			}
			op.settle()
			require.Equal(t, waitfor.ReasonWaiting, s.stored(t, "misled", name).Reason, "nothing has shown the limit yet")

			s.createOwner("finder")
			s.awaitReason("finder", waitfor.ReasonMet)
			s.awaitReason("misled", waitfor.ReasonMet)
		})
	}
}

func TestASelectorThatComesWithARestartIsNoticed(t *testing.T) {
	s := newSpace(t)
	s.createLabelled(s.secret("login"), "ready=no")
	with := setup{wait: onObject(s.secret("login"), labelledReady, waitfor.Wait{})}
	first := s.start(with)
	s.createOwner("a")
	s.awaitReason("a", waitfor.ReasonWaiting)
	first.Stop()
	s.setReady(s.secret("login"), "yes")
	with.manager = cachingLabelledSecrets()
	s.start(with)
	assert.Contains(t, s.awaitReason("a", waitfor.ReasonMet).Message, "waitfor.WithoutCache")
}

func TestAnObjectOutsideTheCachesSelectorIsNotTakenForDeleted(t *testing.T) {
	s := newSpace(t)
	s.create(s.secret("hidden"))
	s.start(setup{wait: onObject(s.secret("hidden"), condition.Deleted(), waitfor.Wait{}), manager: cachingLabelledSecrets()})
	s.createOwner("a")
	assert.Contains(t, s.awaitReason("a", waitfor.ReasonWaiting).Message, "still exists")
	s.remove(s.secret("hidden"))
	s.awaitReason("a", waitfor.ReasonMet)
}

func TestAnUnreadyObjectOutsideTheCacheHoldsASelection(t *testing.T) {
	s := newSpace(t)
	s.createLabelled(s.secret("seen"), "app=shop,ready=yes,cached=yes")
	s.createLabelled(s.secret("hidden"), "app=shop")
	op := s.start(setup{wait: on(onSecrets(1, client.InNamespace(s.ns), client.MatchingLabels{"app": "shop"}), waitfor.Wait{}), manager: cachingLabelledSecrets()})
	s.createOwner("a")
	message := s.awaitReason("a", waitfor.ReasonWaiting).Message
	assert.Contains(t, message, "1 of 2 met; Secret "+s.ns+"/hidden")
	assert.Contains(t, message, "waitfor.WithoutCache")
	op.settle()
	assert.Equal(t, 1, op.writes(), "it was not met on the way")

	s.setReady(s.secret("hidden"), "yes")
	s.awaitReason("a", waitfor.ReasonMet)
}

func TestASelectionByAFieldIndexCanBeEmpty(t *testing.T) {
	s := newSpace(t)
	s.createLabelled(s.secret("ours"), "team=shop")
	s.createLabelled(s.secret("theirs"), "team=bank")
	op := s.prepare(setup{wait: on(func() waitfor.Subject {
		return waitfor.Objects(&corev1.SecretList{}, 0, condition.Deleted(), client.InNamespace(s.ns), client.MatchingFields{"team": "shop"})
	}, waitfor.Wait{})})
	require.NoError(t, op.GetFieldIndexer().IndexField(t.Context(), &corev1.Secret{}, "team", func(o client.Object) []string {
		return []string{o.GetLabels()["team"]}
	}))
	op.Run()
	s.createOwner("a")
	assert.Contains(t, s.awaitReason("a", waitfor.ReasonWaiting).Message, "0 of 1 met")
	s.remove(s.secret("ours"))
	assert.Contains(t, s.awaitReason("a", waitfor.ReasonMet).Message, "none exist")
}

func TestASelectionWithNoNamespaceCoversThoseOfTheCache(t *testing.T) {
	t.Parallel()
	for title, user := range map[string]func(space) setup{
		"with access to all": func(space) setup { return setup{} },
		"under Roles alone":  func(s space) setup { return setup{user: s.userWithRoles(readSecrets).Config} },
	} {
		t.Run(title, func(t *testing.T) {
			s := newSpace(t)
			foreign := space{t, testbed.Namespace(t)}
			foreign.createLabelled(foreign.secret("private"), "app="+s.ns)
			s.createLabelled(s.secret("ours"), "app="+s.ns)
			with := user(s)
			with.wait = on(onSecrets(1, client.MatchingLabels{"app": s.ns}), waitfor.Wait{})
			s.start(with)
			s.createOwner("a")
			message := s.awaitReason("a", waitfor.ReasonWaiting).Message
			assert.Contains(t, message, "0 of 1 met")
			assert.NotContains(t, message, "private")
			s.setReady(s.secret("ours"), "yes")
			s.awaitReason("a", waitfor.ReasonMet)
		})
	}
}

func TestASecretThatIsGrantedAndCachedByNameIsAwaited(t *testing.T) {
	s := newSpace(t)
	byName := readSecrets
	byName.ResourceNames = []string{"login"}
	op := s.start(setup{
		wait:    onObject(s.secret("login"), condition.Exists(), waitfor.Wait{}),
		user:    s.userWithRoles(byName).Config,
		manager: cachingSecrets(cache.ByObject{Field: fields.OneTermEqualSelector("metadata.name", "login")}),
	})
	s.createOwner("a")
	s.awaitReason("a", waitfor.ReasonWaiting)
	op.settle()
	s.create(s.secret("login"))
	s.awaitReason("a", waitfor.ReasonMet)
}

func TestATransformThatStripsDataGivesNoFalseAnswer(t *testing.T) {
	t.Parallel()
	one := func(c condition.Condition) func(space) waitfor.Subject {
		return func(s space) waitfor.Subject { return waitfor.Object(s.secret("login"), c) }
	}
	for title, tc := range map[string]struct {
		subject             func(space) waitfor.Subject
		without, withSecret string
		verdictOnly         bool
	}{
		"one object":  {one(hasPassword), waitfor.ReasonWaiting, waitfor.ReasonMet, false},
		"VerdictOnly": {one(hasPassword), waitfor.ReasonWaiting, waitfor.ReasonMet, true},
		"negated":     {one(condition.Not(hasPassword)), waitfor.ReasonMet, waitfor.ReasonWaiting, false},
		"a selection": {func(s space) waitfor.Subject {
			return waitfor.Objects(&corev1.SecretList{}, 1, hasPassword, client.InNamespace(s.ns))
		}, waitfor.ReasonWaiting, waitfor.ReasonMet, false},
		"a selection with VerdictOnly": {func(s space) waitfor.Subject {
			return waitfor.Objects(&corev1.SecretList{}, 1, hasPassword, client.InNamespace(s.ns))
		}, waitfor.ReasonWaiting, waitfor.ReasonMet, true},
	} {
		t.Run(title, func(t *testing.T) {
			s := newSpace(t)
			s.create(s.secret("login")) // While it is empty, the cache's form is the right one.
			op := s.start(setup{
				wait: on(func() waitfor.Subject { return tc.subject(s) }, waitfor.Wait{VerdictOnly: tc.verdictOnly}),
				manager: cachingSecrets(cache.ByObject{Transform: func(obj any) (any, error) {
					obj.(*corev1.Secret).Data = nil
					return obj, nil
				}}),
			})
			s.createOwner("a")
			s.awaitReason("a", tc.without)
			op.settle()
			s.patch(s.secret("login"), `{"stringData":{"password":"x"}}`)
			s.awaitReason("a", tc.withSecret)
			op.settle()
			s.patch(s.secret("login"), `{"data":null}`)
			s.awaitReason("a", tc.without)
		})
	}
}

// awaitAfterReconciles returns once the owner's message has the text. An informer that has
// lost its kind sends no event, so only a reconcile can find that out.
func (s space) awaitAfterReconciles(owner, text string) {
	s.t.Helper()
	testbed.Eventually(s.t, func(c *assert.CollectT) {
		time.Sleep(time.Second)
		s.touch(s.owner(c, owner))
		assert.Contains(c, s.stored(c, owner, name).Message, text)
	})
}

func TestRevokedAccessIsNotAbsence(t *testing.T) {
	t.Parallel()
	for title, subject := range map[string]func(space) waitfor.Subject{
		"one object":  func(s space) waitfor.Subject { return waitfor.Object(s.secret("login"), labelledReady) },
		"a selection": func(s space) waitfor.Subject { return onSecrets(1, client.InNamespace(s.ns))() },
	} {
		t.Run(title, func(t *testing.T) {
			s := newSpace(t)
			user := testbed.NewUser(t, readOwners, patchStatus)
			revoke := user.Grant(t, readSecrets)
			op := s.start(setup{user: user.Config, wait: on(func() waitfor.Subject { return subject(s) }, waitfor.Wait{})})
			s.createOwner("old")
			s.awaitReason("old", waitfor.ReasonWaiting)
			op.settle()
			revoke()
			op.Requests.CutWatches(testbed.Match{Resource: "secrets"})
			s.createLabelled(s.secret("login"), "ready=yes")

			s.createOwner("new")
			assert.Contains(t, s.awaitReason("new", waitfor.ReasonCheckFailed).Message, "forbidden")
			s.awaitAfterReconciles("old", "forbidden")

			user.Grant(t, readSecrets)
			s.awaitReason("new", waitfor.ReasonMet)
			s.awaitReason("old", waitfor.ReasonMet)
		})
	}
}

func TestAKindThatIsServedNoMoreIsNotAbsence(t *testing.T) {
	t.Parallel()
	for title, tc := range map[string]struct {
		withdraw  func(space, testbed.Kind)
		condition condition.Condition
		says      string
	}{
		"removed": {func(s space, kind testbed.Kind) { s.remove(kind.CRD()) }, labelledReady, "not installed"},
		"not served": {func(s space, kind testbed.Kind) {
			crd := kind.CRD()
			next := *crd.Spec.Versions[0].DeepCopy()
			next.Name, next.Storage, crd.Spec.Versions[0].Served = "v2", false, false
			crd.Spec.Versions = append(crd.Spec.Versions, next)
			testbed.InstallCRD(s.t, crd)
		}, condition.Deleted(), "is not served: serve it again, or use v2"},
	} {
		for _, mode := range []waitfor.Mode{waitfor.Await(), waitfor.Poll(time.Second)} {
			t.Run(title+" "+mode.String(), func(t *testing.T) {
				s, kind := newSpace(t), testbed.NewKind("Widget")
				testbed.InstallCRD(t, kind.CRD())
				s.create(kind.Object(s.ns, "subject"))
				s.start(setup{
					wait:    onObject(kind.Object(s.ns, "subject"), tc.condition, waitfor.Wait{Mode: mode, Timeout: time.Hour}),
					options: []waitfor.Option{waitfor.WithPollBudget(0)},
				})
				s.createOwner("old")
				s.awaitReason("old", waitfor.ReasonWaiting)
				tc.withdraw(s, kind)
				testbed.Eventually(t, func(c *assert.CollectT) {
					assert.ErrorContains(c, testbed.Client().Get(t.Context(), client.ObjectKey{Namespace: s.ns, Name: "subject"}, kind.Object("", "")), "could not find the requested resource")
				})
				s.createOwner("new")
				for _, owner := range []string{"new", "old"} {
					s.awaitAfterReconciles(owner, tc.says)
					assert.Equal(t, waitfor.ReasonWaiting, s.stored(t, owner, name).Reason)
				}
			})
		}
	}
}
