package status

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/kube"
	"github.com/kubewait/kubewait/internal/watch"
)

// ErrOwnerGone says that there is no owner to save to.
var ErrOwnerGone = errors.New("the owner is gone")

var errOwnerChanged = apierrors.NewConflict(runtimeschema.GroupResource{}, "owner", errors.New("it has changed since it was read"))

// patch sends the write under an optimistic lock. A merge patch replaces the whole list,
// so the lock is what keeps the conditions of other controllers.
func (d *Draft) patch(ctx context.Context, w Write, callerFields map[string]any) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	base, err := d.persisted(ctx)
	if err != nil {
		return err
	}
	conditions, _ := Conditions(base)
	mayLackRequired := len(conditions) == 0
	for {
		reply := base.DeepCopyObject().(client.Object)
		if err := d.edit(reply, w.Changes, w.Observe); err != nil {
			return err
		}
		fields, err := statusDiff(base, reply)
		if err != nil {
			return err
		}
		fields = overlay(callerFields, fields)
		if mayLackRequired {
			d.addRequired(fields, base)
		}
		body, err := json.Marshal(map[string]any{"metadata": map[string]string{"resourceVersion": base.GetResourceVersion()}, "status": fields})
		if err != nil {
			return err
		}
		sentFor := d.store.schemaOf(d.owner)
		err = d.store.Kube.PatchStatus(ctx, reply, client.RawPatch(types.MergePatchType, body))
		if err == nil {
			return d.accept(reply, w)
		}
		d.memory.writeFailed(base.GetResourceVersion(), err)
		names, isNew := d.learnRequired(err, sentFor)
		if canDoBetter := isNew || names > 0 && !mayLackRequired; !canDoBetter {
			return d.explain(ctx, err)
		}
		mayLackRequired = true
	}
}

// accept takes in the reply to a status write, and notices what a schema has dropped.
func (d *Draft) accept(reply client.Object, w Write) error {
	d.memory.wrote(reply.GetResourceVersion(), reply)
	if observed, _ := Observed(reply); w.Observe && observed != d.owner.GetGeneration() {
		d.memory.mu.Lock()
		d.memory.prunesObserved = true
		d.memory.mu.Unlock()
	}
	saved := Draft{}
	if err := saved.readFrom(reply); err != nil {
		return err
	}
	for _, change := range w.Changes {
		have, want := saved.Stored(change.Type), change.Condition
		if change.Remove || Same(have, want) {
			continue
		}
		if want.ObservedGeneration = 0; !Same(have, want) {
			return fmt.Errorf("the API server pruned condition %q of %s: regenerate and apply the CRD, so that status.conditions "+
				"has type, status, reason and message, or use waitfor.WithStore(waitfor.StoreMemory)", change.Type, d.describeOwner())
		}
		d.LearnGenerationIsPruned()
	}
	d.reply, d.version = reply, reply.GetResourceVersion()
	return nil
}

// statusDiff returns the status part of the merge patch from one object to another.
func statusDiff(from, to client.Object) (map[string]any, error) {
	data, err := client.MergeFrom(from).Data(to)
	if err != nil {
		return nil, err
	}
	var patch map[string]any
	if err := utiljson.Unmarshal(data, &patch); err != nil {
		return nil, err
	}
	fields, _ := patch["status"].(map[string]any)
	return fields, nil
}

// overlay returns a new merge patch that has both, with over's values where they meet.
func overlay(under, over map[string]any) map[string]any {
	both := map[string]any{}
	maps.Copy(both, under)
	for name, value := range over {
		below, _ := under[name].(map[string]any)
		if above, isMap := value.(map[string]any); isMap {
			value = overlay(below, above)
		}
		both[name] = value
	}
	return both
}

// callerFields returns where the caller's status differs from the persisted one, but for
// the conditions and a status.observedGeneration that this pass has written.
func (d *Draft) callerFields(ctx context.Context) (map[string]any, error) {
	base, err := d.persisted(ctx)
	if err != nil {
		return nil, err
	}
	mine := d.owner
	if d.reply != nil {
		mine = d.owner.DeepCopyObject().(client.Object)
		if err := d.copySaved(mine, d.Types(), true); err != nil {
			return nil, err
		}
	}
	fields, err := statusDiff(base, mine)
	delete(fields, "conditions")
	return fields, err
}

// knownAtVersion returns the owner as stored at the pass's version, if memory has it.
func (d *Draft) knownAtVersion(ctx context.Context) client.Object {
	if known := d.newestKnown(ctx); known != nil && known.GetResourceVersion() == d.Version() {
		return known
	}
	return nil
}

func (d *Draft) newestKnown(ctx context.Context) client.Object {
	d.memory.mu.Lock()
	known := d.memory.reply
	d.memory.mu.Unlock()
	if known == nil || known.GetResourceVersion() != d.Version() {
		known, _ = d.memory.record.Cached(ctx)
	}
	if known == nil || kube.RepresentationOf(known) != kube.RepresentationOf(d.owner) {
		return nil
	}
	return known
}

// persisted returns the owner as stored at the pass's version, without the caller's
// unsaved edits. The result must not be changed.
func (d *Draft) persisted(ctx context.Context) (client.Object, error) {
	version := d.Version()
	if known := d.newestKnown(ctx); known != nil {
		if known.GetResourceVersion() == version {
			return known, nil
		}
		if watch.Older(version, known.GetResourceVersion()) {
			return nil, errOwnerChanged
		}
	}
	live, err := d.liveOwner(ctx)
	if err == nil && version != "" && live.GetResourceVersion() != version {
		return nil, errOwnerChanged
	}
	return live, err
}

func (d *Draft) liveOwner(ctx context.Context) (client.Object, error) {
	live := kube.Blank(d.owner)
	err := d.store.Kube.Get(ctx, d.memory.record.Key(), live)
	isReplaced := err == nil && d.owner.GetUID() != "" && live.GetUID() != d.owner.GetUID()
	switch {
	case apierrors.IsNotFound(err) && d.owner.GetResourceVersion() == "":
		return nil, fmt.Errorf("%s has never been stored: create it, and pass the object as it was read", d.describeOwner())
	case apierrors.IsNotFound(err), isReplaced:
		return nil, ErrOwnerGone
	case err != nil:
		return nil, fmt.Errorf("reading %s: %w", d.describeOwner(), err)
	}
	return live, nil
}

// explain adds the fix to the error of a status patch.
func (d *Draft) explain(ctx context.Context, err error) error {
	switch {
	case apierrors.IsForbidden(err):
		return fmt.Errorf("grant the operator patch on the status subresource of %s: %w", d.describeOwner(), err)
	case apierrors.IsNotFound(err):
		if _, err := d.liveOwner(ctx); err != nil {
			return err
		}
		fix := "add +kubebuilder:subresource:status to its type"
		if d.store.Kube.Cluster() == nil {
			fix = "build the fake client with WithStatusSubresource"
		}
		// The cause is left out, or client.IgnoreNotFound would swallow this.
		return fmt.Errorf("%s has no status subresource: %s, or use waitfor.WithStore(waitfor.StoreMemory)", d.describeOwner(), fix)
	case apierrors.IsInvalid(err):
		return fmt.Errorf("the schema of %s refuses its status: set the required fields on the owner before you wait, "+
			"or give them defaults in the CRD: %w", d.describeOwner(), err)
	}
	return fmt.Errorf("saving the conditions of %s: %w", d.describeOwner(), err)
}

func (d *Draft) describeOwner() string {
	return kube.Describe(d.store.Kube.KindName(d.owner), d.memory.record.Key())
}
