package workflows

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubewait/kubewait/dependent"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
)

// connectionStep keeps a generated password beside a port that changes.
func connectionStep() *dependent.Step[*App, *corev1.Secret] {
	return dependent.Object("Connection", &corev1.Secret{}, func(ctx context.Context, app *App) (*corev1.Secret, error) {
		stored := connectionAt("")
		found, err := dependent.Stored(ctx, stored)
		if err != nil {
			return nil, err
		}
		password := passwordIn(stored)
		if !found || password == "" {
			password = rand.Text()
		}
		return &corev1.Secret{ObjectMeta: named("", "connection"), StringData: map[string]string{"password": password, "port": app.Spec.Value}}, nil
	})
}

func connectionAt(namespace string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: named(namespace, "connection")}
}

func TestStoredKeepsAValueBesideOnesThatChange(t *testing.T) {
	o := newOperator(t)
	app := o.start(connectionStep()).create(ownerv1.OwnerSpec{Value: "80"})
	awaitReady(t, app)
	o.settle(app)
	password := passwordIn(get(t, connectionAt(o.ns)))
	require.NotEmpty(t, password)

	o.start(connectionStep())
	awaitReady(t, patch(t, app, `{"spec":{"value":"443"}}`))
	o.settle(app)
	assert.Equal(t, map[string][]byte{"password": []byte(password), "port": []byte("443")}, get(t, connectionAt(o.ns)).Data)
}

func TestStoredReadsTheObjectThatIsTakenOver(t *testing.T) {
	o, app := newSuccessor(t)
	createAs(t, oldManager, app, &corev1.Secret{ObjectMeta: named(o.ns, "connection"), StringData: map[string]string{"password": "inherited"}})
	plan := o.planOf(app, connectionStep())
	require.Equal(t, []string{"Connection TakeOver connection"}, outline(plan))
	assert.NotRegexp(t, "password", plan[0].Fields)

	o.start(connectionStep())
	awaitReady(t, app)
	assert.Equal(t, "inherited", passwordIn(get(t, connectionAt(o.ns))))
}

func TestStoredReadsSeveralObjectsThatAreTakenOver(t *testing.T) {
	t.Parallel()
	for _, adopts := range []bool{false, true} {
		t.Run(fmt.Sprint("by Adopt: ", adopts), func(t *testing.T) {
			o, app := newSuccessor(t)
			names := []string{"a", "b"}
			step := dependent.Objects("Users", &corev1.Secret{}, func(ctx context.Context, _ *App) (all []*corev1.Secret, _ error) {
				for _, name := range names {
					stored := &corev1.Secret{ObjectMeta: named("", name)}
					if _, err := dependent.Stored(ctx, stored); err != nil {
						return nil, err
					}
					all = append(all, &corev1.Secret{ObjectMeta: named("", name), StringData: map[string]string{"password": passwordIn(stored)}})
				}
				return all, nil
			})
			if adopts {
				step = step.Adopt()
			}
			for _, name := range names {
				secret := &corev1.Secret{ObjectMeta: named(o.ns, name), StringData: map[string]string{"password": "of " + name}}
				if adopts {
					create(t, secret)
				} else {
					createAs(t, oldManager, app, secret)
				}
			}
			require.Equal(t, []string{"Users TakeOver a", "Users TakeOver b"}, outline(o.planOf(app, step)))

			o.start(step)
			awaitReady(t, app)
			for _, name := range names {
				assert.Equal(t, "of "+name, passwordIn(get(t, &corev1.Secret{ObjectMeta: named(o.ns, name)})))
			}
		})
	}
}

func TestStoredIsNotFooledByALaggingCache(t *testing.T) {
	o := newOperator(t)
	app := o.start(connectionStep()).create(ownerv1.OwnerSpec{Value: "80"})
	awaitReady(t, app)
	o.settle(app)

	catchUp := o.Requests.HoldWatches(testbed.Match{Resource: "secrets"})
	patch(t, connectionAt(o.ns), `{"stringData":{"password":"rotated"}}`)
	o.sees(patch(t, app, `{"spec":{"value":"443"}}`))
	o.poke(app)
	catchUp()
	awaitReady(t, app)
	assert.Equal(t, map[string][]byte{"password": []byte("rotated"), "port": []byte("443")}, get(t, connectionAt(o.ns)).Data)
}

func TestTwoLeadersEndUpWithOneStoredPassword(t *testing.T) {
	t.Parallel()
	for _, exists := range []bool{false, true} {
		t.Run(fmt.Sprint("the Secret exists: ", exists), func(t *testing.T) {
			first := newOperator(t)
			leaders := []*operator{first, {t: t, ns: first.ns, config: testbed.Config()}}
			app := first.create(ownerv1.OwnerSpec{Value: "80"})
			if exists {
				createAs(t, oldManager, app, connectionAt(first.ns))
			}
			history := testbed.RecordHistory[*corev1.Secret](t, &corev1.SecretList{}, first.ns)
			var bothWriting sync.WaitGroup
			bothWriting.Add(len(leaders))
			for _, o := range leaders {
				o.prepare(connectionStep())
				o.Requests.Intercept(testbed.Match{Verb: testbed.Write, Resource: "secrets", Where: func(r testbed.Request) bool { return !r.Query.Has("dryRun") }}, before(func() {
					bothWriting.Done()
					bothWriting.Wait()
				}))
				o.Run()
			}
			awaitReady(t, app)
			for _, o := range leaders {
				o.settle(app)
			}

			last := get(t, connectionAt(first.ns))
			require.NotEmpty(t, passwordIn(last))
			for _, secret := range history.UpTo(last) {
				assert.Contains(t, []string{"", passwordIn(last)}, passwordIn(secret), "a password was stored and then overwritten")
			}
		})
	}
}

func TestStoredOutsideDesiredIsAnError(t *testing.T) {
	t.Parallel()
	_, err := dependent.Stored(t.Context(), connectionAt("default"))
	assert.ErrorContains(t, err, "desired")
}
