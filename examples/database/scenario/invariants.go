package scenario

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubewait/kubewait/condition"
	v1 "github.com/kubewait/kubewait/examples/database/api/v1"
	"github.com/kubewait/kubewait/examples/database/fakestore"
	"github.com/kubewait/kubewait/examples/database/store"
)

// beforeDeletion returns the changes up to the user's deletion of the Database.
func beforeDeletion(changes []change) []change {
	return changes[:slices.IndexFunc(changes, func(c change) bool {
		_, isDatabase := c.object.(*v1.Database)
		return isDatabase && c.isDeletion()
	})]
}

func checkPasswordNeverChanges(t testing.TB, changes []change, name string) (password string) {
	var values []string
	for _, c := range changes {
		if secret, ok := c.object.(*corev1.Secret); ok && secret.Name == name {
			values = append(values, string(secret.Data[store.PasswordKey]))
		}
	}
	require.Len(t, slices.Compact(values), 1, "the values that the password has had")
	assert.NotEmpty(t, values[0])
	return values[0]
}

// checkMembersStopInTurn asserts that a member goes down only while the others are up,
// and after a health check that those very Pods passed.
func checkMembersStopInTurn(t testing.TB, changes []change, members *fakestore.Store) {
	up := map[types.UID]bool{}
	for _, c := range beforeDeletion(changes) {
		pod, isPod := c.object.(*corev1.Pod)
		switch {
		case !isPod:
		case !c.gone && fakestore.IsUp(pod):
			up[pod.UID] = true
		case up[pod.UID]:
			if assert.Len(t, up, 3, "%s went down while another member was down", pod.Name) {
				assert.True(t, members.PassedCheck(slices.Collect(maps.Keys(up))), "%s went down with no health check", pod.Name)
			}
			delete(up, pod.UID)
		}
	}
}

func checkCertificateOutlivesItsPods(t testing.TB, changes []change, name string) {
	mountedBy := map[string]bool{}
	for _, c := range beforeDeletion(changes) {
		switch obj := c.object.(type) {
		case *corev1.Pod:
			if delete(mountedBy, obj.Name); !c.gone && mountsCertificate(obj) {
				mountedBy[obj.Name] = true
			}
		case *corev1.Secret:
			if obj.Name == name && c.isDeletion() {
				assert.Empty(t, mountedBy, "the certificate was deleted while Pods had it")
			}
		}
	}
}

func mountsCertificate(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Secret != nil })
}

func checkNothingGoesBeforeTheBackup(t testing.TB, changes []change, giveUp time.Time) {
	deletedAt := len(beforeDeletion(changes))
	for i, c := range changes {
		mayGo := c.isOfBackup() || !c.seen.Before(giveUp)
		switch obj := c.object.(type) {
		case *batchv1.Job:
			if state := condition.Ready().Evaluate(obj).State; state == condition.Met || state == condition.Failed {
				return
			}
		case *v1.Database:
			mayGo = mayGo || !c.gone
		case *corev1.Pod, *appsv1.StatefulSet: // A new spec replaces these.
			mayGo = mayGo || i < deletedAt
		case *corev1.Secret:
			mayGo = mayGo || i < deletedAt && obj.Type == corev1.SecretTypeTLS
		}
		assert.False(t, c.isDeletion() && !mayGo, "%v was deleted before the backup had ended", c)
	}
}
