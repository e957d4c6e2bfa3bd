package rollout

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewait/kubewait/internal/kube"
)

// staleRecheckDelay is how soon an owner is checked again after it was read from a cache that lags.
const staleRecheckDelay = 100 * time.Millisecond

// skipTurn reports whether an owner that seems new, or newly edited, may roll out with no turn.
//
// A cache that lags can hide the record of the owner's last rollout, which would let it bypass the queue for
// the next revision too. So when the wanted revision changes, the API server must confirm the owner's
// resourceVersion.
func (g *Gate) skipTurn(
	ctx context.Context, s *ownerState, kind schema.GroupVersionKind, version string, wanted digest,
) (bool, error) {
	g.mu.Lock()
	wantsAnother := s.wanted != "" && s.wanted != wanted
	g.mu.Unlock()
	if wantsAnother {
		live := kube.WithKind(&metav1.PartialObjectMetadata{}, kind)
		switch err := g.services.Kube.Get(ctx, s.id.ObjectKey, live); {
		case apierrors.IsNotFound(err), apierrors.IsForbidden(err): // No retry would tell more.
		case err != nil:
			return false, fmt.Errorf("rollout: reading the owner: %w", err)
		case live.ResourceVersion != version:
			g.services.Queue.Wake(s.id.ObjectKey, staleRecheckDelay)
			return false, nil
		}
	}
	g.allowWithoutTurn(s, wanted)
	return true, nil
}
