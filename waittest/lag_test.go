package waittest_test

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waittest"
)

// operatorFunc is an operator that reads from cached and writes with c.
type operatorFunc func(ctx context.Context, cached client.Reader, c client.Client, owner *ownerv1.Owner) error

// readerFunc chooses the cache that an operator reads ConfigMaps from.
type readerFunc func(ctrl.Manager) (client.Reader, error)

func managersCache(mgr ctrl.Manager) (client.Reader, error) { return mgr.GetCache(), nil }

func cacheOfItsOwn(mgr ctrl.Manager) (client.Reader, error) {
	own, err := cache.New(mgr.GetConfig(), cache.Options{HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper()})
	if err != nil {
		return nil, err
	}
	return own, mgr.Add(own)
}

// withoutAssertions is a scenario that creates an owner and lets the operator come to rest.
// Nothing requeues it and it watches only its owners, so no event of its own exposes a fault.
func withoutAssertions(operator operatorFunc, readerOf readerFunc) func(testing.TB) {
	return func(t testing.TB) {
		op := waittest.Start(t, waittest.Config{Server: testbed.Config(), Scheme: testbed.Scheme, Setup: func(mgr ctrl.Manager) error {
			cached, err := readerOf(mgr)
			if err != nil {
				return err
			}
			return ctrl.NewControllerManagedBy(mgr).For(&ownerv1.Owner{}).Complete(
				reconcile.Func(func(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
					owner := &ownerv1.Owner{}
					if err := mgr.GetClient().Get(ctx, request.NamespacedName, owner); err != nil {
						return ctrl.Result{}, client.IgnoreNotFound(err)
					}
					return ctrl.Result{}, operator(ctx, cached, mgr.GetClient(), owner)
				}))
		}})
		createOwner(t, op)
		op.Settles(time.Second)
	}
}

func generatesAName(ctx context.Context, cached client.Reader, c client.Client, owner *ownerv1.Owner) error {
	var children corev1.ConfigMapList
	if err := cached.List(ctx, &children, client.InNamespace(owner.Namespace)); err != nil || len(children.Items) > 0 {
		return err
	}
	return c.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: owner.Namespace, GenerateName: "child-"}})
}

func generatesANameAfterListingMetadata(ctx context.Context, cached client.Reader, c client.Client, owner *ownerv1.Owner) error {
	children := &metav1.PartialObjectMetadataList{}
	children.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("ConfigMapList"))
	if err := cached.List(ctx, children, client.InNamespace(owner.Namespace)); err != nil || len(children.Items) > 0 {
		return err
	}
	return c.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: owner.Namespace, GenerateName: "child-"}})
}

// trustsItsCachedStatus does a one-time migration again if its cache lacks the record of the first.
func trustsItsCachedStatus(ctx context.Context, _ client.Reader, c client.Client, owner *ownerv1.Owner) error {
	if owner.Status.Note == "migrated" {
		return nil
	}
	schema := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: owner.Namespace, Name: "schema"}}
	if err := testbed.Client().Get(ctx, client.ObjectKeyFromObject(schema), schema); client.IgnoreNotFound(err) != nil {
		return err
	}
	version, _ := strconv.Atoi(schema.Data["version"])
	schema.Data = map[string]string{"version": strconv.Itoa(version + 1)}
	save := func() error { return c.Update(ctx, schema) }
	if version == 0 {
		save = func() error { return c.Create(ctx, schema) }
	}
	if err := save(); err != nil {
		return err
	}
	before := owner.DeepCopy()
	owner.Status.Note = "migrated"
	return c.Status().Patch(ctx, owner, client.MergeFrom(before))
}

// takesOneChildForBoth never creates its second child if it dies after the first.
func takesOneChildForBoth(ctx context.Context, _ client.Reader, c client.Client, owner *ownerv1.Owner) error {
	for _, name := range []string{"first", "second"} {
		if err := c.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: owner.Namespace, Name: name}}); err != nil {
			return client.IgnoreAlreadyExists(err)
		}
	}
	return nil
}

// sound names its child after the owner's UID, gives it random content, and refers to it.
func sound(ctx context.Context, cached client.Reader, c client.Client, owner *ownerv1.Owner) error {
	child := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: owner.Namespace, Name: "child-" + string(owner.UID)[:8]}}
	if err := cached.Get(ctx, client.ObjectKeyFromObject(child), child); err != nil {
		child.Data = map[string]string{"created": time.Now().String()}
		if err := ctrl.SetControllerReference(owner, child, c.Scheme()); err != nil {
			return err
		}
		if err := c.Create(ctx, child); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
	}
	if owner.Status.Note == child.Name {
		return nil
	}
	owner.Status.Note = child.Name
	return c.Status().Update(ctx, owner)
}

func TestSweepsFindFaultsWithNoAssertionWritten(t *testing.T) {
	t.Parallel()
	const duplicate = `lagged from write 1: create configmaps \S+\nConfigMap child-\*: the number of objects is 2, and 1 when undisturbed`
	for name, c := range map[string]struct {
		sweep    func(testing.TB, func(testing.TB), ...waittest.SweepOption)
		scenario func(testing.TB)
		want     string
	}{
		"a list from the cache, then generateName": {waittest.LagAtEachWrite, withoutAssertions(generatesAName, managersCache), duplicate},
		"the same from a cache of its own":         {waittest.LagAtEachWrite, withoutAssertions(generatesAName, cacheOfItsOwn), duplicate},
		"the same from a watch of metadata":        {waittest.LagAtEachWrite, withoutAssertions(generatesANameAfterListingMetadata, managersCache), duplicate},
		"work that a stale status repeats": {waittest.LagAtEachWrite, withoutAssertions(trustsItsCachedStatus, managersCache),
			`lagged from write \d: .*\nConfigMap schema: .data.version is "\d", and "1" when undisturbed`},
		"work that a kill cuts short": {waittest.KillAtEachWrite, withoutAssertions(takesOneChildForBoth, managersCache),
			`killed after write 1: create configmaps \S+\nConfigMap second: it is missing`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			assert.Regexp(t, c.want, failureOf(t, func(t testing.TB) { c.sweep(t, c.scenario, waittest.SameEndState()) }))
		})
	}
}

func TestSweepsPassASoundOperator(t *testing.T) {
	t.Parallel()
	for name, sweep := range map[string]func(testing.TB, func(testing.TB), ...waittest.SweepOption){
		"kill": waittest.KillAtEachWrite, "lag": waittest.LagAtEachWrite,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sweep(t, withoutAssertions(sound, managersCache), waittest.SameEndState(), waittest.Parallel(4))
		})
	}
}

func TestALagEndsForAnOperatorThatWaitsForItsCache(t *testing.T) {
	t.Parallel()
	var longestWait atomic.Int64
	waitsForItsCache := func(ctx context.Context, cached client.Reader, c client.Client, owner *ownerv1.Owner) error {
		child := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: owner.Namespace, Name: "child"}}
		isCached := func() bool { return cached.Get(ctx, client.ObjectKeyFromObject(child), child) == nil }
		if isCached() {
			return nil
		}
		began := time.Now()
		assert.NoError(t, c.Create(ctx, child))
		assert.Eventually(t, isCached, testbed.Patience, 10*time.Millisecond)
		longestWait.Store(max(longestWait.Load(), int64(time.Since(began))))
		return nil
	}
	waittest.LagAtEachWrite(t, withoutAssertions(waitsForItsCache, managersCache))
	require.GreaterOrEqual(t, time.Duration(longestWait.Load()), 3*time.Second, "the watch was held")
}
