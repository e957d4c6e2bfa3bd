package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	v1 "github.com/kubewait/kubewait/examples/cloud/api/v1"
	"github.com/kubewait/kubewait/examples/cloud/fakecloud"
	"github.com/kubewait/kubewait/examples/internal/sweeps"
	"github.com/kubewait/kubewait/waitfor"
	"github.com/kubewait/kubewait/waittest"
)

var oneOfEach = map[string]int{fakecloud.Buckets: 1, fakecloud.Databases: 1}

// startOperator runs one against a cloud of its own.
type startOperator func(t testing.TB, beforeReply func(string, *http.Request)) (*waittest.Operator, *fakecloud.Cloud)

func TestNoDuplicateAndNoLeak(t *testing.T) {
	t.Parallel()
	server, scheme := sweeps.StartCluster(t, v1.AddToScheme)
	start := func(t testing.TB, beforeReply func(string, *http.Request)) (*waittest.Operator, *fakecloud.Cloud) {
		cloud := fakecloud.New(beforeReply)
		api := httptest.NewServer(cloud)
		t.Cleanup(api.Close)
		return waittest.Start(t, waittest.Config{
			Server: server, Scheme: scheme, Timeout: 2 * time.Minute,
			Setup: func(mgr ctrl.Manager) error { return setup(mgr, api.URL) },
		}), cloud
	}
	var parts sync.WaitGroup // They mostly wait.
	for name, part := range map[string]func(*testing.T, startOperator){
		"creation": sweepCreation, "deletion": sweepDeletion, "at each call": editOrDeleteAtEachCall, "by hand": meddle,
	} {
		parts.Go(func() { t.Run(name, func(t *testing.T) { part(t, start) }) })
	}
	parts.Wait()
}

func ignoreCalls(string, *http.Request) {}

func createShop(t testing.TB, op *waittest.Operator, token string) *v1.Shop {
	shop, secret := newShop(op.Namespace, token)
	require.NoError(t, op.Client.Create(t.Context(), secret))
	require.NoError(t, op.Client.Create(t.Context(), shop))
	return shop
}

func deleteShop(t testing.TB, op *waittest.Operator, shop *v1.Shop) {
	require.NoError(t, client.IgnoreNotFound(op.Client.Delete(t.Context(), shop)))
	op.Await(waitfor.Object(shop, condition.Deleted()))
}

func sweepCreation(t *testing.T, start startOperator) {
	sweeps.Run(t, func(t testing.TB) {
		op, cloud := start(t, ignoreCalls)
		waittest.Also(t, "the cloud", func() any { return cloud.Usage("books").Existing })
		op.Await(waitfor.Object(createShop(t, op, "books"), ready))
		assert.Equal(t, oneOfEach, cloud.Usage("books").Existing)
	})
}

func sweepDeletion(t *testing.T, start startOperator) {
	sweeps.Run(t, func(t testing.TB) {
		op, cloud := start(t, ignoreCalls)
		waittest.Also(t, "the cloud", func() any { return cloud.Usage("books").Existing })
		shop := createShop(t, op, "books")
		op.Await(waitfor.Object(shop, ready))
		deleteShop(t, op, shop)
		assert.Equal(t, oneOfEach, cloud.Usage("books").Created)
		assert.Empty(t, cloud.Usage("books").Existing)
	})
}

// A disturbance edits or deletes its Shop during one call, after that has had its effect in the cloud.
type disturbance struct {
	isDeletion bool
	atCall     int32
	calls      atomic.Int32
}

func editOrDeleteAtEachCall(t *testing.T, start startOperator) {
	const moreThanAllCalls = 45
	byToken := map[string]*disturbance{}
	for n := range int32(moreThanAllCalls) {
		byToken[fmt.Sprint("edited-at-", n+1)] = &disturbance{atCall: n + 1}
		byToken[fmt.Sprint("deleted-at-", n+1)] = &disturbance{atCall: n + 1, isDeletion: true}
	}
	var op *waittest.Operator
	op, cloud := start(t, func(token string, _ *http.Request) {
		shop, _ := newShop(op.Namespace, token)
		switch d := byToken[token]; {
		case d.calls.Add(1) != d.atCall:
		case d.isDeletion:
			assert.NoError(t, op.Client.Delete(t.Context(), shop))
		default:
			assert.NoError(t, resize(t.Context(), op.Client, shop))
		}
	})
	shops := map[string]*v1.Shop{}
	for token := range byToken {
		shops[token] = createShop(t, op, token)
	}
	for token, shop := range shops {
		op.Await(waitfor.Any(waitfor.Object(shop, ready), waitfor.Object(shop.DeepCopy(), condition.Deleted())))
		if usage := cloud.Usage(token); !byToken[token].isDeletion {
			assert.Equal(t, oneOfEach, usage.Existing, token)
			assert.GreaterOrEqual(t, usage.Gigabytes, shop.Spec.Size, token)
		}
		require.NoError(t, client.IgnoreNotFound(op.Client.Delete(t.Context(), shop)))
	}
	for token, shop := range shops {
		op.Await(waitfor.Object(shop, condition.Deleted()))
		assert.Empty(t, cloud.Usage(token).Existing, token)
		assert.LessOrEqual(t, cloud.Usage(token).Created[fakecloud.Databases], 1, token)
		assert.Less(t, byToken[token].calls.Load(), int32(moreThanAllCalls), "some calls were never disturbed")
	}
}

func meddle(t *testing.T, start startOperator) {
	op, cloud := start(t, ignoreCalls)
	mistyped, _ := newShop(op.Namespace, "mistyped")
	require.NoError(t, op.Client.Create(t.Context(), mistyped))
	op.Await(waitfor.Object(mistyped, condition.Status("Ready", "False")))
	shop := createShop(t, op, "books")
	op.Await(waitfor.Object(shop, ready))
	first := shop.Status.Database.ID

	op.Restart(func() { cloud.DeleteInConsole("books", fakecloud.Databases) })
	deleteShop(t, op, mistyped)
	op.Await(waitfor.Object(shop, condition.All(ready, condition.Not(condition.Field("{.status.database.id}", first)))))
	assert.Equal(t, oneOfEach, cloud.Usage("books").Existing)

	keep := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"keepDatabase":true}}`))
	op.Restart(func() {
		require.NoError(t, op.Client.Patch(t.Context(), shop, keep))
		require.NoError(t, op.Client.Delete(t.Context(), shop))
	})
	op.Await(waitfor.Object(shop, condition.Deleted()))
	assert.Equal(t, map[string]int{fakecloud.Databases: 1}, cloud.Usage("books").Existing)
}
