package fleet

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/waitfor"
)

var leaseWrites = testbed.Match{Verb: testbed.Write, Resource: "leases"}

func (f *fleet) lease(t assert.TestingT) *coordinationv1.Lease {
	lease := &coordinationv1.Lease{}
	assert.NoError(t, testbed.Client().Get(f.t.Context(), f.config.Lease, lease))
	return lease
}

func (f *fleet) awaitRelease() (lease *coordinationv1.Lease) {
	f.t.Helper()
	testbed.Eventually(f.t, func(c *assert.CollectT) {
		lease = f.lease(c)
		assert.Nil(c, lease.Spec.HolderIdentity)
	})
	return lease
}

func TestTheServerStoresTheTurnAsDocumented(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 1)
	f.start()
	f.release("v2")
	holder := f.owner(t, f.awaitRuns(1)[0].name)
	released := f.awaitRelease()

	assert.JSONEq(t, fmt.Sprintf(
		`{"apiVersion":"testbed.kubewait.example/v1","kind":"Owner","namespace":%q,"name":%q,"uid":%q,"revision":"fb04dcb6970e4c3d"}`,
		f.ns, holder.Name, holder.UID), released.Annotations["kubewait/turn"])
	held := f.awaitTurns(1)[0]
	assert.Equal(t, f.ns+"/"+holder.Name, held.holder)
	assert.Equal(t, coordinationv1.LeaseSpec{
		AcquireTime:          new(metav1.NewMicroTime(held.began)),
		LeaseDurationSeconds: new(int32(3600)),
	}, released.Spec)
}

func TestGarbageInTheLeaseNeitherOpensEarlyNorJams(t *testing.T) {
	t.Parallel()
	const size, maxHold = 3, 2 * time.Second
	future := new(metav1.NewMicroTime(time.Now().AddDate(100, 0, 0)))
	for name, tt := range map[string]struct {
		annotation string
		spec       coordinationv1.LeaseSpec
		shut       time.Duration
	}{
		"blank":                  {"", coordinationv1.LeaseSpec{}, 0},
		"not JSON, and no start": {"{%s", coordinationv1.LeaseSpec{HolderIdentity: new("somebody")}, maxHold},
		"released in the future": {`[7]`, coordinationv1.LeaseSpec{AcquireTime: future}, cooldown},
		"held for ever by an unknown kind": {
			`{"apiVersion":"no.such.example/v1","kind":"Nothing","name":"x","uid":"1"}`,
			coordinationv1.LeaseSpec{HolderIdentity: new("x"), AcquireTime: future, LeaseDurationSeconds: new(int32(1 << 30))},
			maxHold,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, size)
			f.config.MaxHold = maxHold
			lease := &coordinationv1.Lease{ObjectMeta: f.meta("gate"), Spec: tt.spec}
			lease.Annotations = map[string]string{"kubewait/turn": tt.annotation, "team": "ops"}
			require.NoError(t, testbed.Client().Create(t.Context(), lease))
			f.release("v2")

			o := f.start()
			f.awaitRevision("v2", size)

			firstRead := o.Requests.List(testbed.Match{Resource: "leases"})[0].Time
			assert.GreaterOrEqual(t, f.journal.list()[0].began.Sub(firstRead), tt.shut)
			assert.Equal(t, "ops", f.awaitRelease().Annotations["team"])
		})
	}
}

func TestLostRepliesLoseNoTurn(t *testing.T) {
	t.Parallel()
	const size = 5
	f := newFleet(t, size)
	o := f.start()
	o.Requests.Intercept(leaseWrites, testbed.LoseReply())

	f.release("v2")
	f.awaitRevision("v2", size)
	f.awaitRelease()

	f.assertPaced(size, false)
	assert.Len(t, f.awaitTurns(size), size)
}

func TestFaultsOnTheLeaseLoseNoTurn(t *testing.T) {
	t.Parallel()
	const size = 15
	f := newFleet(t, size)
	o := f.start()
	faults := []testbed.Fault{testbed.LoseReply(), testbed.Fail(500), testbed.Fail(409), testbed.Drop(), testbed.Fail(429)}
	var requests atomic.Int64
	o.Requests.Intercept(testbed.Match{Resource: "leases"}, func(ctx context.Context, r testbed.Request, send testbed.Send) (*http.Response, error) {
		if n := int(requests.Add(1)); n%4 == 0 {
			return faults[n/4%len(faults)](ctx, r, send)
		}
		return send()
	})

	holder := f.jam(size)
	require.NoError(t, testbed.Client().Delete(t.Context(), &coordinationv1.Lease{ObjectMeta: f.meta("gate")}))
	o.allowLooks(holder, 3)
	require.Len(t, f.journal.list(), 1, "deleting the Lease ends no turn")

	f.unjam()
	f.awaitRevision("v2", size)
	f.assertPaced(size, false)
	assert.Len(t, f.awaitTurns(size), size)
}

func TestDoneIsIdempotentAndEndsNoOtherTurn(t *testing.T) {
	t.Parallel()
	const size = 2
	f := newFleet(t, size)
	o := f.start()
	holder := f.jam(size)
	waiting := otherThan(holder)
	done := func(name string) {
		for range 3 {
			require.NoError(t, o.gate.Done(t.Context(), f.owner(t, name)))
		}
	}

	held := f.lease(t)
	done(waiting)
	assert.Equal(t, held, f.lease(t))

	// The second turn hangs too, so that the first holder's later calls meet it.
	f.label(waiting, "fate", hanging)
	o.awaitCached(waiting)
	done(holder)
	f.awaitRuns(2)
	held = f.lease(t)
	done(holder)
	assert.Equal(t, f.ns+"/"+waiting, *held.Spec.HolderIdentity)
	assert.Equal(t, held, f.lease(t))
}

func TestClearingTheHolderByHandEndsTheTurn(t *testing.T) {
	t.Parallel()
	const size = 3
	f := newFleet(t, size)
	f.start()
	f.jam(size)

	require.NoError(t, testbed.Client().Patch(t.Context(), f.lease(t),
		client.RawPatch(types.MergePatchType, []byte(`{"spec":{"holderIdentity":null}}`))))

	f.awaitRevision("v2", size-1)
	f.assertPaced(size, true)
}

func TestTheGateNeedsOnlyItsThreeVerbs(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 3)
	user := testbed.NewUser(t,
		rbacv1.PolicyRule{APIGroups: []string{"", ownerv1.GroupVersion.Group}, Resources: []string{"configmaps", "owners"}, Verbs: []string{"get", "list", "watch"}},
		rbacv1.PolicyRule{APIGroups: []string{ownerv1.GroupVersion.Group}, Resources: []string{"owners/status"}, Verbs: []string{"patch"}})
	f.release("v2")
	o := f.newOperator(testbed.NewManagerFor(t, user.Config, f.ns))
	o.run(o.reconcile)

	failed := f.awaitReason(nameOf(2), turnWait, waitfor.ReasonCheckFailed)
	assert.Contains(t, failed.Message, "grant get, create and update on leases.coordination.k8s.io")
	assert.Empty(t, f.journal.list())

	user.Grant(t, rbacv1.PolicyRule{APIGroups: []string{coordinationv1.GroupName}, Resources: []string{"leases"}, Verbs: []string{"get", "create", "update"}})
	f.awaitRevision("v2", 3)
	f.assertPaced(3, false)
}
