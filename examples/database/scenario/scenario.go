package scenario

import (
	"crypto/tls"
	"flag"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	v1 "github.com/kubewait/kubewait/examples/database/api/v1"
	"github.com/kubewait/kubewait/examples/database/store"
	"github.com/kubewait/kubewait/waitfor"
	"github.com/kubewait/kubewait/waittest"
)

var long = flag.Bool("long", false, "disturb the operator at every write, not at a sample of them")

const (
	// patient is a backup timeout that no test reaches.
	patient = time.Hour
	// impatient is one that a test waits out.
	impatient = 4 * time.Second
)

// sample makes n runs of a sweep, or all under -long.
func sample(n int) waittest.SweepOption {
	if *long {
		return waittest.Sample(0)
	}
	return waittest.Sample(n)
}

func sweep(t *testing.T, scenario func(testing.TB)) {
	waittest.KillAtEachWrite(t, scenario, waittest.SameEndState(), waittest.Parallel(4), sample(2))
}

// RunLagging takes a Database through its whole life while the operator's cache lags.
func RunLagging(t *testing.T, server *rest.Config, setup Setup) {
	waittest.LagAtEachWrite(t, func(t testing.TB) { wholeLife(newUser(t, server, setup, patient)) },
		waittest.SameEndState(), waittest.Parallel(4), sample(1))
}

// Run runs every test on the operator, as subtests.
func Run(t *testing.T, server *rest.Config, setup Setup) {
	t.Run("whole life, killed at each write", func(t *testing.T) {
		t.Parallel()
		sweep(t, func(t testing.TB) { wholeLife(newUser(t, server, setup, patient)) })
	})
	for _, test := range []struct {
		name          string
		run           func(*user)
		backupTimeout time.Duration
	}{
		{"a broken image stops at the first member, and a fix reaches it", brokenImageIsFixed, patient},
		{"TLS, image and size change together", allChangesAtOnce, patient},
		{"what others change is repaired", driftIsRepaired, patient},
		{"suspend holds a deletion and its deadline", suspendHoldsDeletion, impatient},
		{"a failed backup ends the wait, and the volumes stay", failedBackup, patient},
		{"the namespace can be deleted", namespaceIsDeleted, impatient},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			test.run(newUser(t, server, setup, test.backupTimeout))
		})
	}
}

func wholeLife(u *user) {
	u.create(v1.DatabaseSpec{Image: "store:1", StorageGiB: 1, TLS: true})

	u.restartsNoPod(func() {
		u.edit(`{"suspend":true,"image":"store:2","tls":false}`)
		u.awaitPaused()
	})
	u.edit(`{"suspend":false}`)
	u.awaitReady()

	u.restartsNoPod(func() {
		u.edit(`{"storageGiB":2}`)
		u.awaitReady()
		u.Settles(quiet)
	})
	u.deleteWithBackup()
}

// breakFirstMember starts a roll that gets stuck.
func (u *user) breakFirstMember() {
	u.t.Helper()
	u.edit(`{"image":"` + brokenImage + `"}`)
	u.Await(waitfor.Object(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: u.Namespace, Name: "orders-a-0"}},
		condition.All(condition.Field(".spec.containers[0].image", brokenImage), condition.Field(".status.phase", "Running"))))
	u.Await(waitfor.Object(u.db, condition.All(condition.Status("Ready", metav1.ConditionFalse), condition.Field(".status.readyMembers", "2"))))
	u.Settles(quiet)
}

func brokenImageIsFixed(u *user) {
	u.create(v1.DatabaseSpec{Image: "store:1", StorageGiB: 1})
	u.breakFirstMember()

	u.t.Log("The volumes grow meanwhile, since a full disk may be the cause.")
	u.edit(`{"storageGiB":2}`)
	for _, claim := range store.Claims(u.db) {
		u.Await(waitfor.Object(claim, condition.Field(".status.capacity.storage", "2Gi")))
	}
	u.edit(`{"image":"store:2"}`)
	u.awaitReady()
	u.deleteWithBackup()
}

func allChangesAtOnce(u *user) {
	u.create(v1.DatabaseSpec{Image: "store:1", StorageGiB: 1})
	u.edit(`{"tls":true,"image":"store:2","storageGiB":3}`)
	u.awaitReady()
	certificate := read(u, &corev1.Secret{ObjectMeta: store.CertificateName(u.db)})
	_, err := tls.X509KeyPair(certificate.Data[corev1.TLSCertKey], certificate.Data[corev1.TLSPrivateKeyKey])
	assert.NoError(u.t, err)

	shrunk := u.db.DeepCopy()
	shrunk.Spec.StorageGiB = 2
	assert.ErrorContains(u.t, u.Client.Patch(u.t.Context(), shrunk, client.MergeFrom(u.db)), "a volume cannot shrink")
	u.deleteWithBackup()
}

func driftIsRepaired(u *user) {
	u.create(v1.DatabaseSpec{Image: "store:1", StorageGiB: 1})
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: store.Budget(u.db).ObjectMeta}
	member := &appsv1.StatefulSet{ObjectMeta: store.Members(u.db)[1].ObjectMeta}
	u.restartsNoPod(func() {
		u.patch(budget, `{"spec":{"minAvailable":0}}`)
		u.Await(waitfor.Object(budget, condition.All(condition.Field(".spec.minAvailable", "2"), condition.Field(".status.disruptionsAllowed", "1"))))
		require.NoError(u.t, u.Client.Delete(u.t.Context(), member, client.PropagationPolicy(metav1.DeletePropagationOrphan)))
		u.Await(waitfor.Object(member, condition.Ready()))
		u.Settles(quiet)
	})
	u.deleteWithBackup()
}

func suspendHoldsDeletion(u *user) {
	u.create(v1.DatabaseSpec{Image: "store:1", StorageGiB: 1})
	u.edit(`{"suspend":true}`)
	u.awaitPaused()
	u.delete()
	time.Sleep(impatient)

	u.t.Log("The backup never ends. It is given up, but only after its whole time, which is stored to the second.")
	giveUp := time.Now().Add(impatient - time.Second)
	u.edit(`{"suspend":false}`)
	u.awaitEndWithNoBackup(giveUp)
}

func failedBackup(u *user) {
	u.create(v1.DatabaseSpec{Image: "store:1", StorageGiB: 1})
	u.delete()
	u.awaitBackup()
	u.patch(store.Backup(u.db), `{"spec":{"activeDeadlineSeconds":1}}`)
	u.awaitEndWithNoBackup(time.Now().Add(patient))
}

// namespaceIsDeleted leaves no way to take a backup: a Job cannot be created there.
func namespaceIsDeleted(u *user) {
	u.create(v1.DatabaseSpec{Image: "store:1", StorageGiB: 1})
	require.NoError(u.t, u.Client.Delete(u.t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: u.Namespace}}))
	u.Await(waitfor.Object(u.db, condition.Deleted()))
}
