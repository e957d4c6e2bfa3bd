package rollout

import (
	"context"
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubewait/kubewait/internal/kube"
)

// maxWrites bounds the compare-and-swap rounds of one update.
const maxWrites = 3

// ledger makes the gate's API requests. None goes through the cache: an
// informer would list every Lease of the cluster.
type ledger struct {
	config  Config
	reader  client.Reader
	writer  client.Writer
	observe func(t turn, recorded bool) // told of every read and write

	busy  chan struct{}         // a lock that a context can stop waiting for
	lease *coordinationv1.Lease // as last seen; nil if there is none
}

// update reads the Lease if stale says so, then writes the turn that decide
// returns, unless that is nil. After a failed write it reads and decides again,
// which settles both a lost race and a write whose reply was lost.
func (l *ledger) update(ctx context.Context, stale func() bool, decide func() (*turn, error)) error {
	select {
	case l.busy <- struct{}{}:
		defer func() { <-l.busy }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}

	var failed error
	for writes := 0; ; writes++ {
		if failed != nil || stale() {
			if err := l.read(ctx); err != nil {
				return l.explain("read", err)
			}
		}
		next, err := decide()
		if next == nil {
			return err
		}
		if failed != nil && (!lostRace(failed) || writes == maxWrites) {
			return l.explain("write", failed)
		}
		if failed = l.write(ctx, *next); failed == nil {
			return nil
		}
	}
}

func lostRace(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
}

func (l *ledger) read(ctx context.Context) error {
	lease := &coordinationv1.Lease{}
	switch err := l.reader.Get(ctx, l.config.Lease, lease); {
	case apierrors.IsNotFound(err):
		l.lease = nil
		l.observe(turn{}, false)
	case err != nil:
		return err
	default:
		l.lease = lease
		l.observe(readTurn(lease))
	}
	return nil
}

func (l *ledger) write(ctx context.Context, t turn) error {
	lease := l.lease.DeepCopy()
	if lease == nil {
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: l.config.Lease.Namespace, Name: l.config.Lease.Name}}
	}
	err := t.writeTo(lease, l.config.MaxHold)
	if err != nil {
		return err
	}
	// Read-your-writes consistency would start an informer on Leases.
	if l.lease == nil {
		err = l.writer.Create(ctx, lease, kube.StartNoInformer{})
	} else {
		err = l.writer.Update(ctx, lease, kube.StartNoInformer{})
	}
	if err != nil {
		return err
	}
	l.lease = lease
	l.observe(readTurn(lease))
	return nil
}

func (l *ledger) explain(action string, err error) error {
	if apierrors.IsForbidden(err) {
		return fmt.Errorf("cannot %s Lease %s (grant get, create and update on leases.coordination.k8s.io): %w", action, l.config.Lease, err)
	}
	return fmt.Errorf("cannot %s Lease %s: %w", action, l.config.Lease, err)
}

// holderGone asks the API server, because the holder may be in a shard that
// this manager's cache cannot see. In doubt the turn stands, until MaxHold.
func (l *ledger) holderGone(ctx context.Context, c claim) bool {
	if c.Name == "" {
		return false
	}
	holder := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: c.APIVersion, Kind: c.Kind}}
	switch err := l.reader.Get(ctx, c.owner().ObjectKey, holder); {
	case apierrors.IsNotFound(err):
		return true
	case err != nil:
		logf.FromContext(ctx).V(1).Info("Cannot tell whether the holder of the turn exists", "holder", c.holderIdentity(), "error", err.Error())
		return false
	}
	return holder.UID != c.UID || holder.DeletionTimestamp != nil
}
