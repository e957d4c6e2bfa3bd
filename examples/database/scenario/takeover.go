package scenario

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	v1 "github.com/kubewait/kubewait/examples/database/api/v1"
	"github.com/kubewait/kubewait/examples/database/store"
	"github.com/kubewait/kubewait/waitfor"
)

// RunTakeover has the former operator create a Database, and the next one, a workflow, take it
// through the rest of its life. It also rolls back to the former.
func RunTakeover(t *testing.T, server *rest.Config, former, next Setup) {
	// takeOver stops the former operator, calls meanwhile, and starts the next.
	begin := func(t testing.TB) (u *user, takeOver func(meanwhile func())) {
		current := former
		u = newUser(t, server, func(mgr ctrl.Manager, config store.Config) error { return current(mgr, config) }, patient)
		u.create(v1.DatabaseSpec{Image: "store:1", StorageGiB: 1, TLS: true})
		return u, func(meanwhile func()) { u.Restart(func() { current = next }, meanwhile) }
	}

	t.Run("at rest, killed at each write", func(t *testing.T) {
		sweep(t, func(t testing.TB) {
			u, takeOver := begin(t)
			certificate := read(u, &corev1.Secret{ObjectMeta: store.CertificateName(u.db)})
			u.restartsNoPod(func() {
				// The new generation tells the next operator's Ready from the former's.
				takeOver(func() {
					u.edit(`{"suspend":true}`)
					u.edit(`{"suspend":false}`)
				})
				u.awaitReady()
				u.Settles(quiet)
			})
			assert.Equal(t, certificate.Data, read(u, &corev1.Secret{ObjectMeta: store.CertificateName(u.db)}).Data)

			// The former operator's fields must not keep the certificate mounted.
			u.edit(`{"tls":false}`)
			u.awaitReady()
			u.deleteWithBackup()
		})
	})
	t.Run("in a roll that is stuck", func(t *testing.T) {
		u, takeOver := begin(t)
		u.breakFirstMember()
		takeOver(func() { u.edit(`{"image":"store:2","tls":false,"storageGiB":2}`) })
		u.awaitReady()
		u.deleteWithBackup()
	})
	t.Run("during the last backup", func(t *testing.T) {
		u, takeOver := begin(t)
		u.delete()
		u.awaitBackup()
		takeOver(func() {})
		u.Await(waitfor.Object(u.db, condition.Status("Backup", metav1.ConditionFalse)))
		u.finishBackup()
		u.awaitEndAfterBackup()
	})
	t.Run("and rolled back", func(t *testing.T) {
		current := former
		u := newUser(t, server, func(mgr ctrl.Manager, config store.Config) error { return current(mgr, config) }, patient)
		u.create(v1.DatabaseSpec{Image: "store:1", StorageGiB: 1, TLS: true})
		formerFinalizers := slices.Clone(u.db.Finalizers)
		first := read(u, store.Members(u.db)[0])
		formerManager := first.ManagedFields[slices.IndexFunc(first.ManagedFields, isApply)].Manager
		u.Restart(func() { current = next }, func() { u.edit(`{"image":"store:2"}`) })
		u.awaitReady()

		u.restartsNoPod(func() {
			u.Restart(func() { current = former }, func() {
				u.giveObjectsBack(formerManager)
				u.edit(`{"suspend":true}`)
				u.edit(`{"suspend":false}`)
			})
			u.awaitReady()
			u.Settles(quiet)
		})
		assert.Equal(t, formerFinalizers, u.db.Finalizers)
		u.edit(`{"image":"store:3","tls":false}`)
		u.awaitReady()
		u.deleteWithBackup()
	})
}

// giveObjectsBack does to the objects what "Rolling back" in docs/migrating.md does.
func (u *user) giveObjectsBack(formerManager string) {
	objects := []client.Object{
		&corev1.Secret{ObjectMeta: store.PasswordName(u.db)}, &corev1.Secret{ObjectMeta: store.CertificateName(u.db)},
		store.Service(u.db), store.Budget(u.db),
	}
	for i, member := range store.Members(u.db) {
		objects = append(objects, member, store.Claims(u.db)[i])
	}
	for _, obj := range objects {
		entries := read(u, obj).GetManagedFields()
		if i := slices.IndexFunc(entries, isApply); i >= 0 {
			entries[i].Manager = formerManager
		}
		maps.DeleteFunc(obj.GetLabels(), isMark)
		maps.DeleteFunc(obj.GetAnnotations(), isMark)
		require.NoError(u.t, ctrl.SetControllerReference(u.db, obj, u.Client.Scheme()))
		require.NoError(u.t, u.Client.Update(u.t.Context(), obj))
	}
}

// isMark reports whether a label or an annotation is the workflow's.
func isMark(key, _ string) bool { return strings.HasPrefix(key, "database.kubewait.example/store.") }

func isApply(entry metav1.ManagedFieldsEntry) bool {
	return entry.Operation == metav1.ManagedFieldsOperationApply
}
