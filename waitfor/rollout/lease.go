package rollout

import (
	"context"
	"errors"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubewait/kubewait/internal/kube"
)

// maxWrites bounds the compare-and-swap rounds of one update.
const maxWrites = 3

// leaseClient reads and writes the gate's Lease, one update at a time. It never
// uses the cache, whose informer would list every Lease of the cluster.
type leaseClient struct {
	kube    *kube.Client
	key     client.ObjectKey
	maxHold time.Duration

	// lock is held for a whole update. It is a channel so that a context can stop the wait for it.
	lock chan struct{}
	// lease is as it was last seen, or nil if there is none.
	lease *coordinationv1.Lease
}

// leaseUpdate is one caller's part in an update. Its functions run while the
// leaseClient's lock is held.
type leaseUpdate struct {
	// needsRead reports whether what was last observed is too old to decide on.
	needsRead func() bool
	// decide returns the turn to write, or nil for none.
	decide func() *turn
	// observe is given the turn after each read and write. found is false if the Lease records none.
	observe func(t turn, found bool)
}

// update reads the Lease if need be, and writes what u decides. After a failed write
// it reads and decides again, which settles both a lost race and a lost reply.
func (l *leaseClient) update(ctx context.Context, u leaseUpdate) error {
	select {
	case l.lock <- struct{}{}:
		defer func() { <-l.lock }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}

	var writeErr error
	for writes := 0; ; writes++ {
		if writeErr != nil || u.needsRead() {
			if err := l.readLocked(ctx); err != nil {
				return l.wrapError("read", err)
			}
			u.observe(readTurn(l.lease))
		}
		next := u.decide()
		if next == nil {
			return nil
		}
		mayRetry := lostRace(writeErr) && writes < maxWrites
		if writeErr != nil && !mayRetry {
			return l.wrapError("write", writeErr)
		}
		writeErr = l.writeLocked(ctx, *next)
		if writeErr == nil {
			u.observe(readTurn(l.lease))
			return nil
		}
	}
}

// lostRace reports whether a write failed because somebody else changed, created or deleted the Lease first.
func lostRace(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
}

func (l *leaseClient) readLocked(ctx context.Context) error {
	lease := &coordinationv1.Lease{}
	switch err := l.kube.Get(ctx, l.key, lease); {
	case apierrors.IsNotFound(err):
		l.lease = nil
	case err != nil:
		return err
	default:
		l.lease = lease
	}
	return nil
}

// writeLocked records t in the Lease, which it creates if there was none. The write fails if the Lease has
// changed since it was last seen.
func (l *leaseClient) writeLocked(ctx context.Context, t turn) error {
	lease := l.lease.DeepCopy()
	if lease == nil {
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: l.key.Namespace, Name: l.key.Name}}
	}
	err := t.writeTo(lease, l.maxHold)
	if err != nil {
		return err
	}
	if l.lease == nil {
		err = l.kube.Create(ctx, lease)
	} else {
		err = l.kube.Update(ctx, lease)
	}
	if err == nil {
		l.lease = lease
	}
	return err
}

// wrapError adds the action and the Lease's name to err. If RBAC refused the request, it names all three
// verbs that a gate needs, where the request's own error would name one.
func (l *leaseClient) wrapError(action string, err error) error {
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsForbidden(refusal) {
		return fmt.Errorf("cannot %s Lease %s (grant get, create and update on leases.coordination.k8s.io): %w", action,
			l.key, refusal)
	}
	return fmt.Errorf("cannot %s Lease %s: %w", action, l.key, err)
}

// holderIsGone reports whether the holder of a turn has been deleted, or is being deleted. It asks the API
// server, because the holder may be in a shard that this manager's cache cannot see. In doubt it reports
// false, so the turn lasts until MaxHold.
func holderIsGone(ctx context.Context, c *kube.Client, h holder) bool {
	if h.Name == "" {
		return false
	}
	live := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: h.APIVersion, Kind: h.Kind}}
	switch err := c.Get(ctx, h.ownerID().ObjectKey, live); {
	case apierrors.IsNotFound(err):
		return true
	case err != nil:
		logf.FromContext(ctx).V(1).Info("Cannot tell whether the holder of the turn exists", "holder", h.identity(), "error",
			err.Error())
		return false
	}
	return live.UID != h.UID || live.DeletionTimestamp != nil
}
