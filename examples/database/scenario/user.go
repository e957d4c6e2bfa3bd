package scenario

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	v1 "github.com/kubewait/kubewait/examples/database/api/v1"
	"github.com/kubewait/kubewait/examples/database/fakestore"
	"github.com/kubewait/kubewait/examples/database/store"
	"github.com/kubewait/kubewait/test/envtest"
	"github.com/kubewait/kubewait/waitfor"
	"github.com/kubewait/kubewait/waittest"
)

const (
	retry = 100 * time.Millisecond
	// quiet is how long an operator is given to do what it must not.
	quiet = 3 * retry

	brokenImage = "store:broken"
	// mayFinish is the annotation that lets a backup's Pod run.
	mayFinish = "may-finish"
)

func podFate(pod *corev1.Pod) envtest.Fate {
	switch isBackup := pod.Labels["member"] == ""; {
	case isBackup && pod.Annotations[mayFinish] == "":
		return envtest.PodPending
	case pod.Spec.Containers[0].Image == brokenImage:
		return envtest.PodUnready
	}
	return envtest.PodDefault
}

// A user takes one Database through a test.
type user struct {
	*waittest.Operator
	t       testing.TB
	db      *v1.Database
	store   *fakestore.Store
	history *history

	starts atomic.Int32
	// bootstraps is their number when the Database was first ready.
	bootstraps int
}

// create returns once the new Database is ready.
func (u *user) create(spec v1.DatabaseSpec) {
	u.t.Helper()
	u.db = &v1.Database{ObjectMeta: metav1.ObjectMeta{Namespace: u.Namespace, Name: "orders"}, Spec: spec}
	require.NoError(u.t, u.Client.Create(u.t.Context(), u.db))
	u.awaitReady()
	u.bootstraps = len(u.store.Bootstraps())
	require.Positive(u.t, u.bootstraps, "it is ready before its bootstrap")
	assert.LessOrEqual(u.t, u.bootstraps, int(u.starts.Load()), "only a kill may repeat the bootstrap")
}

func (u *user) patch(obj client.Object, format string, args ...any) {
	u.t.Helper()
	require.NoError(u.t, u.Client.Patch(u.t.Context(), obj, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))))
}

func (u *user) edit(spec string) {
	u.t.Helper()
	u.patch(u.db, `{"spec":%s}`, spec)
}

// holds is the condition that f reports true.
func holds[T client.Object](name string, f func(T) bool) condition.Condition {
	return condition.Func(name, func(obj T) condition.Verdict {
		if f(obj) {
			return condition.Verdict{State: condition.Met}
		}
		return condition.Verdict{State: condition.Pending, Message: "not yet " + name}
	})
}

// awaitReady also checks that Ready is true to its word.
func (u *user) awaitReady() {
	u.t.Helper()
	u.Await(waitfor.Object(u.db, condition.Status("Ready", metav1.ConditionTrue)))
	assert.Equal(u.t, u.db.Generation, u.db.Status.ObservedGeneration)
	assert.EqualValues(u.t, 3, u.db.Status.ReadyMembers)
	pods := u.memberPods()
	require.Len(u.t, pods, 3)
	for _, pod := range pods {
		assert.True(u.t, fakestore.IsUp(&pod), "%s is up", pod.Name)
		assert.Equal(u.t, u.db.Spec.Image, pod.Spec.Containers[0].Image)
		assert.Equal(u.t, u.db.Spec.TLS, mountsCertificate(&pod), "%s has the certificate", pod.Name)
	}
	size := fmt.Sprint(u.db.Spec.StorageGiB, "Gi")
	for _, claim := range store.Claims(u.db) {
		assert.Equal(u.t, size, read(u, claim).Status.Capacity.Storage().String())
	}
	for _, member := range store.Members(u.db) {
		assert.Equal(u.t, size, read(u, member).Spec.VolumeClaimTemplates[0].Spec.Resources.Requests.Storage().String())
	}
	err := u.Client.Get(u.t.Context(), client.ObjectKey{Namespace: u.Namespace, Name: store.CertificateName(u.db).Name}, &corev1.Secret{})
	require.NoError(u.t, client.IgnoreNotFound(err))
	assert.Equal(u.t, u.db.Spec.TLS, err == nil, "the certificate exists")
}

func (u *user) awaitPaused() {
	u.t.Helper()
	u.Await(waitfor.Object(u.db, holds("paused", func(db *v1.Database) bool {
		ready := meta.FindStatusCondition(db.Status.Conditions, "Ready")
		return ready != nil && ready.Reason == waitfor.ReasonPaused && ready.ObservedGeneration == db.Generation
	})))
	u.Settles(quiet)
}

func read[T client.Object](u *user, obj T) T {
	u.t.Helper()
	require.NoError(u.t, u.Client.Get(u.t.Context(), client.ObjectKeyFromObject(obj), obj))
	return obj
}

func (u *user) memberPods() []corev1.Pod {
	u.t.Helper()
	var pods corev1.PodList
	require.NoError(u.t, u.Client.List(u.t.Context(), &pods, client.InNamespace(u.Namespace), client.MatchingLabels(store.Labels(u.db))))
	return pods.Items
}

// restartsNoPod asserts that the members have the same Pods after f as before.
func (u *user) restartsNoPod(f func()) {
	u.t.Helper()
	running := func() (uids []types.UID) {
		for _, pod := range u.memberPods() {
			if pod.DeletionTimestamp == nil {
				uids = append(uids, pod.UID)
			}
		}
		return uids
	}
	before := running()
	f()
	assert.Equal(u.t, before, running(), "a Pod was restarted")
}

func (u *user) delete() {
	u.t.Helper()
	require.NoError(u.t, u.Client.Delete(u.t.Context(), u.db))
}

// awaitBackup returns the Pod of the last backup, which has not run yet.
func (u *user) awaitBackup() *corev1.Pod {
	u.t.Helper()
	var pods corev1.PodList
	u.Await(waitfor.Objects(&pods, 1, condition.Exists(), client.InNamespace(u.Namespace), client.MatchingLabels{"job-name": store.Backup(u.db).Name}))
	time.Sleep(quiet)
	return &pods.Items[0]
}

func (u *user) finishBackup() {
	u.t.Helper()
	u.patch(u.awaitBackup(), `{"metadata":{"annotations":{%q:"yes"}}}`, mayFinish)
}

func (u *user) deleteWithBackup() {
	u.t.Helper()
	u.delete()
	u.finishBackup()
	u.awaitEndAfterBackup()
}

func (u *user) awaitEndAfterBackup() {
	u.t.Helper()
	u.awaitEnd(time.Now().Add(patient))
	for _, claim := range store.Claims(u.db) {
		u.Await(waitfor.Object(claim, condition.Deleted()))
	}
}

func (u *user) awaitEndWithNoBackup(giveUp time.Time) {
	u.t.Helper()
	u.awaitEnd(giveUp)
	for _, claim := range store.Claims(u.db) {
		assert.Nil(u.t, read(u, claim).DeletionTimestamp, "%s is deleted with no backup", claim.Name)
		assert.Empty(u.t, claim.OwnerReferences, "%s is left to the garbage collector", claim.Name)
	}
}

// awaitEnd waits until all but the claims is gone, and checks what must hold for a Database's whole life.
// From giveUp on, things may go without a backup.
func (u *user) awaitEnd(giveUp time.Time) {
	u.t.Helper()
	u.Await(waitfor.Object(u.db.DeepCopy(), condition.Deleted()))
	u.Await(waitfor.Probe("history", u.history.allIsGone))
	changes := u.history.inOrder()
	password := checkPasswordNeverChanges(u.t, changes, store.PasswordName(u.db).Name)
	checkMembersStopInTurn(u.t, changes, u.store)
	checkCertificateOutlivesItsPods(u.t, changes, store.CertificateName(u.db).Name)
	checkNothingGoesBeforeTheBackup(u.t, changes, giveUp)

	assert.Len(u.t, u.store.Bootstraps(), u.bootstraps, "it was bootstrapped again after it was ready")
	for _, used := range u.store.Bootstraps() {
		assert.Equal(u.t, password, used, "the password of the bootstrap")
	}
}
