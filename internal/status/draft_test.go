package status

import (
	"context"
	"errors"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/internal/owner"
)

func TestFailedMetadataWriteWakesTheOwnerOnceIfItMayHaveBeenStored(t *testing.T) {
	ownerAt := func(version string) client.Object {
		return &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ResourceVersion: version}}
	}
	for name, tc := range map[string]struct {
		failure error
		wakes   bool
	}{
		"the reply is lost": {io.ErrUnexpectedEOF, true},
		"a conflict":        {apierrors.NewConflict(runtimeschema.GroupResource{Resource: "owners"}, "shop", errors.New("modified")), false},
	} {
		t.Run(name, func(t *testing.T) {
			queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
			defer queue.ShutDown()
			store := &Store{Destination: Nowhere, Queue: owner.NewQueue(nil)}
			store.Queue.Connect(queue)
			var draft Draft
			require.NoError(t, store.Open(&draft, &owner.Registration{}, ownerAt("5")))
			isWokenBy := func(version string) bool {
				draft.memory.OwnerChanged(nil, ownerAt(version))
				if queue.Len() == 0 {
					return false
				}
				request, _ := queue.Get()
				queue.Done(request)
				return true
			}

			err := draft.PatchOwner(t.Context(), func(context.Context, string) (client.Object, error) { return nil, tc.failure })

			require.ErrorIs(t, err, tc.failure)
			assert.False(t, isWokenBy("5"), "the version that the write was sent for")
			assert.Equal(t, tc.wakes, isWokenBy("6"), "the next version")
			assert.False(t, isWokenBy("7"), "a later version")
		})
	}
}
