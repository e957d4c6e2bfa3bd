package waittest_test

import (
	"context"
	"errors"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	crenvtest "sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
	"github.com/kubewait/kubewait/waittest"
)

func hasNote(owner *ownerv1.Owner, note string) waitfor.Subject {
	return waitfor.Object(owner, condition.Field("{.status.note}", note))
}

func TestAnOperatorSeesOnlyItsOwnNamespace(t *testing.T) {
	t.Parallel()
	other := testbed.CreateOwner(t, testbed.Namespace(t), "other", ownerv1.OwnerSpec{Value: "first"})
	op := waittest.Start(t, configOf(copyValue))
	owner := createOwner(t, op)

	op.Await(hasNote(owner, "first"))
	op.Settles(300 * time.Millisecond)

	assert.Equal(t, "first", owner.Status.Note, "the subject's object receives what was read")
	require.NoError(t, op.Client.Get(t.Context(), client.ObjectKeyFromObject(other), other))
	assert.Empty(t, other.Status.Note)
}

func TestRestartBuildsTheOperatorAgain(t *testing.T) {
	t.Parallel()
	config, setups := configOf(copyValue), 0
	config.Options = func(*ctrl.Options) { setups++ }
	op := waittest.Start(t, config)
	owner := createOwner(t, op)
	op.Await(hasNote(owner, "first"))

	op.Restart(func() {
		owner.Spec.Value = "second"
		require.NoError(t, op.Client.Update(t.Context(), owner))
		time.Sleep(200 * time.Millisecond)
		require.NoError(t, op.Client.Get(t.Context(), client.ObjectKeyFromObject(owner), owner))
		assert.Equal(t, "first", owner.Status.Note, "the operator is down")
	})

	op.Await(hasNote(owner, "second"))
	assert.Equal(t, 2, setups)
}

func TestRunAsLimitsTheOperatorButNotTheTest(t *testing.T) {
	t.Parallel()
	var forbidden atomic.Bool
	config := configOf(func(ctx context.Context, c client.Client, owner *ownerv1.Owner) (ctrl.Result, error) {
		_, err := copyValue(ctx, c, owner)
		forbidden.Store(apierrors.IsForbidden(err))
		return ctrl.Result{}, nil
	})
	config.RunAs = testbed.NewUser(t, rbacv1.PolicyRule{
		APIGroups: []string{ownerv1.GroupVersion.Group}, Resources: []string{"owners"}, Verbs: []string{"get", "list", "watch"},
	}).Config
	createOwner(t, waittest.Start(t, config))
	testbed.Eventually(t, func(c *assert.CollectT) { assert.True(c, forbidden.Load()) })
}

// Parallel tests share a scheme, and a write to it while another reads ends the process.
func TestStartLeavesTheSchemeAsItIs(t *testing.T) {
	t.Parallel()
	config := configOf(copyValue)
	config.Scheme = runtime.NewScheme()
	require.NoError(t, ownerv1.AddToScheme(config.Scheme))
	kinds := len(config.Scheme.AllKnownTypes())

	op := waittest.Start(t, config)
	op.Await(hasNote(createOwner(t, op), "first"))
	assert.Len(t, config.Scheme.AllKnownTypes(), kinds)
}

func TestALeaderSettlesThoughItRenewsItsLease(t *testing.T) {
	t.Parallel()
	config, namespace := configOf(copyValue), testbed.Namespace(t)
	config.Options = func(options *ctrl.Options) {
		options.LeaderElection, options.LeaderElectionNamespace, options.LeaderElectionID = true, namespace, "leader"
		options.RetryPeriod = new(50 * time.Millisecond)
	}
	op := waittest.Start(t, config)
	op.Await(hasNote(createOwner(t, op), "first"))
	op.Settles(time.Second)
}

func TestTheKitWorksWithControllerRuntimesEnvtest(t *testing.T) {
	t.Parallel()
	environment := &crenvtest.Environment{
		BinaryAssetsDirectory:    filepath.Dir(testbed.Plane().Kubectl()),
		UseExistingCluster:       new(false),
		CRDs:                     []*apiextensionsv1.CustomResourceDefinition{testbed.OwnerCRD()},
		CRDInstallOptions:        crenvtest.CRDInstallOptions{MaxTime: testbed.Patience},
		ControlPlaneStartTimeout: 2 * testbed.Patience,
		ControlPlaneStopTimeout:  testbed.Patience,
	}
	server, err := environment.Start()
	t.Cleanup(func() { assert.NoError(t, environment.Stop()) })
	require.NoError(t, err)

	config := configOf(copyValue)
	config.Server = server
	testbed.Eventually(t, func(c *assert.CollectT) {
		// Aggregated discovery can trail what envtest waits for.
		fresh, err := client.New(server, client.Options{Scheme: testbed.Scheme})
		require.NoError(c, err)
		assert.NoError(c, fresh.List(t.Context(), &ownerv1.OwnerList{}))
	})
	waittest.KillAtEachWrite(t, func(t testing.TB) {
		op := waittest.Start(t, config)
		op.Await(hasNote(createOwner(t, op), "first"))
		op.Settles(200 * time.Millisecond)
	})
}

func TestMistakesNameTheirFix(t *testing.T) {
	t.Parallel()
	startWith := func(change func(*waittest.Config)) func(testing.TB) {
		return func(t testing.TB) {
			config := configOf(copyValue)
			change(&config)
			waittest.Start(t, config)
		}
	}
	for want, mistake := range map[string]func(testing.TB){
		"Config.Server is nil: set it": startWith(func(c *waittest.Config) { c.Server = nil }),
		"Config.Setup is nil: set it":  startWith(func(c *waittest.Config) { c.Setup = nil }),
		"Config.Timeout is -1s":        startWith(func(c *waittest.Config) { c.Timeout = -time.Second }),
		"no kind is registered":        startWith(func(c *waittest.Config) { c.Scheme = nil }),
		"Config.Setup: no cloud": startWith(func(c *waittest.Config) {
			c.Setup = func(ctrl.Manager) error { return errors.New("no cloud") }
		}),
		"the quiet time is 0s":     func(t testing.TB) { waittest.Start(t, configOf(copyValue)).Settles(0) },
		"the quiet time is 1h0m0s": func(t testing.TB) { waittest.Start(t, configOf(copyValue)).Settles(time.Hour) },
		"there is no subject":      func(t testing.TB) { waittest.Await(t, testbed.Client(), waitfor.Subject{}, time.Hour) },
		"the timeout is 0s":        func(t testing.TB) { waittest.Await(t, testbed.Client(), waitfor.Subject{}, 0) },
		"the client is nil": func(t testing.TB) {
			waittest.Await(t, nil, waitfor.Objects(&ownerv1.OwnerList{}, 1, condition.Exists()), time.Minute)
		},
		"the scenario is nil": func(t testing.TB) { waittest.KillAtEachWrite(t, nil) },
		"Parallel is 0":       func(t testing.TB) { waittest.KillAtEachWrite(t, func(testing.TB) {}, waittest.Parallel(0)) },
		"Sample is -1":        func(t testing.TB) { waittest.KillAtEachWrite(t, func(testing.TB) {}, waittest.Sample(-1)) },
		"made no write":       func(t testing.TB) { waittest.KillAtEachWrite(t, func(testing.TB) {}) },
	} {
		assert.Contains(t, failureOf(t, mistake), want)
	}
}
