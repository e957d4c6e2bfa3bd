//go:build !race

package waits

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/waitfor"
)

// Allocations are counted for the whole process, so this test is not parallel.
func TestAMetObjectAllocatesLittleMoreThanACachedGet(t *testing.T) {
	s := space{t, testbed.Namespace(t)}
	s.create(s.configMap("subject"))
	wait := on(func() waitfor.Subject { return waitfor.Object(s.configMap("subject"), condition.Exists()) }, waitfor.Wait{Timeout: time.Hour})
	op := s.start(setup{wait: wait, wideCache: true})
	s.createOwner("a")
	s.awaitReason("a", waitfor.ReasonMet)
	op.settle()

	owner := s.owner(t, "a")
	until := testing.AllocsPerRun(1000, func() {
		if !op.waiter.Until(t.Context(), owner, wait(owner)).Met() {
			t.Fatal("the wait is not met")
		}
	})
	get := testing.AllocsPerRun(1000, func() {
		if err := op.GetClient().Get(t.Context(), client.ObjectKey{Namespace: s.ns, Name: "subject"}, &corev1.ConfigMap{}); err != nil {
			t.Fatal(err)
		}
	})
	t.Logf("Until makes %v allocations, and Get %v", until, get)
	assert.LessOrEqual(t, until, get+5)
}
