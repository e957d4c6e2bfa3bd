package waitfor

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/status"
	"github.com/kubewait/kubewait/internal/watch"
)

var errOwnerChanged = apierrors.NewConflict(schema.GroupResource{}, "owner", errors.New("it has changed since it was read"))

// patchStatus writes the changes under an optimistic lock, and returns the reply.
// A merge patch replaces the whole list, so the lock is what keeps the conditions
// of other controllers.
func (p *Pass) patchStatus(ctx context.Context, changes []status.Change, observe bool) (client.Object, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, watch.RequestTimeout)
	defer cancel()
	base, err := p.persisted(ctx)
	if err != nil {
		return nil, err
	}
	reply := base.DeepCopyObject().(client.Object)
	if err := p.edit(reply, changes, observe); err != nil {
		return nil, err
	}
	err = p.waiter.live.Client.Status().Patch(ctx, reply, client.MergeFromWithOptions(base, client.MergeFromWithOptimisticLock{}))
	if err != nil {
		return nil, p.explain(ctx, err)
	}
	p.memory.wrote(reply)
	if observed, _ := status.Observed(reply); observe && observed != p.generation {
		p.memory.giveUpObserved()
	}
	return reply, p.verify(reply, changes)
}

// edit makes the changes on obj, in memory.
func (p *Pass) edit(obj client.Object, changes []status.Change, observe bool) error {
	if observe {
		status.SetObserved(obj, p.generation)
	}
	if len(changes) == 0 {
		return nil
	}
	return status.Apply(obj, changes)
}

// persisted returns the owner as stored at the pass's version, without the caller's
// unsaved edits. The result must not be changed.
func (p *Pass) persisted(ctx context.Context) (client.Object, error) {
	version := p.version()
	known := p.memory.lastReply()
	if known == nil || known.GetResourceVersion() != version {
		known, _ = p.waiter.owners.cached(ctx, p.memory)
	}
	if known != nil && watch.KeyOf(known) == watch.KeyOf(p.owner) {
		if known.GetResourceVersion() == version {
			return known, nil
		}
		if watch.Older(version, known.GetResourceVersion()) {
			return nil, errOwnerChanged
		}
	}
	live, err := p.liveOwner(ctx)
	if err == nil && version != "" && live.GetResourceVersion() != version {
		return nil, errOwnerChanged
	}
	return live, err
}

// recoverStored takes the conditions from the persisted owner if the caller's lacks
// the named one. A caller that builds its status anew in every reconcile would
// otherwise restart the wait each time. It is called with mu held.
func (p *Pass) recoverStored(ctx context.Context, name string) {
	if p.waiter.store != StoreStatus || p.recovered || p.reply != nil || p.stored.Find(name).Type != "" {
		return
	}
	p.recovered = true
	base, err := p.persisted(ctx)
	if err != nil {
		return // The write will meet the same error.
	}
	conditions, _ := status.Conditions(base)
	own, _ := status.Conditions(p.owner)
	if !slices.EqualFunc(conditions, own, status.Same) {
		p.stored, p.reply = status.NewIndex(conditions), base
	}
}

func (p *Pass) liveOwner(ctx context.Context) (client.Object, error) {
	live := watch.Blank(p.owner)
	err := p.waiter.live.Get(ctx, p.memory.subscriber.Key, live)
	switch {
	case apierrors.IsNotFound(err) && p.owner.GetResourceVersion() == "":
		return nil, fmt.Errorf("%s has never been stored: create it, and pass the object as it was read", p.describeOwner())
	case apierrors.IsNotFound(err), err == nil && p.owner.GetUID() != "" && live.GetUID() != p.owner.GetUID():
		return nil, errOwnerGone
	case err != nil:
		return nil, fmt.Errorf("reading %s: %w", p.describeOwner(), err)
	}
	return live, nil
}

// explain adds the fix to the error of a status patch.
func (p *Pass) explain(ctx context.Context, err error) error {
	switch {
	case apierrors.IsForbidden(err):
		return fmt.Errorf("grant the operator patch on the status subresource of %s: %w", p.describeOwner(), err)
	case apierrors.IsNotFound(err):
		if _, err := p.liveOwner(ctx); err != nil {
			return err
		}
		fix := "add +kubebuilder:subresource:status to its type"
		if p.waiter.cluster == nil {
			fix = "build the fake client with WithStatusSubresource"
		}
		// The cause is left out, or client.IgnoreNotFound would swallow this.
		return fmt.Errorf("%s has no status subresource: %s, or use waitfor.WithStore(waitfor.StoreMemory)", p.describeOwner(), fix)
	}
	return fmt.Errorf("saving the conditions of %s: %w", p.describeOwner(), err)
}

// verify notices a schema that silently drops what was written.
func (p *Pass) verify(reply client.Object, changes []status.Change) error {
	conditions, err := status.Conditions(reply)
	if err != nil {
		return err
	}
	stored := status.NewIndex(conditions)
	for _, change := range changes {
		if !change.Remove && !status.Same(stored.Find(change.Type), change.Condition) {
			return fmt.Errorf("the API server pruned condition %q of %s: regenerate and apply the CRD, so that status.conditions "+
				"has every field of metav1.Condition, or use waitfor.WithStore(waitfor.StoreMemory)", change.Type, p.describeOwner())
		}
	}
	return nil
}

func (p *Pass) describeOwner() string {
	return describe(p.reader(Await()).kindOf(p.owner), p.memory.subscriber.Key, "")
}
