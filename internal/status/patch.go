package status

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/kube"
)

// ErrOwnerGone says that there is no owner to save to.
var ErrOwnerGone = errors.New("the owner is gone")

var errOwnerChanged = apierrors.NewConflict(runtimeschema.GroupResource{}, "owner",
	errors.New("it has changed since it was read"))

// RefusedError is a status write that the owner's schema does not allow.
type RefusedError struct{ error }

func (e *RefusedError) Unwrap() error { return e.error }

// statusWrite is one patch of the status.
type statusWrite struct {
	changes []Change
	// observe sets status.observedGeneration.
	observe bool
	// fields is a merge patch with the caller's own status fields.
	fields map[string]any
}

// saveStatusLocked sends the write. If that is invalid, it sends as much of the summary as is
// valid, so that the owner's users still see where it stands.
func (d *Draft) saveStatusLocked(ctx context.Context, whole statusWrite, summary []string) error {
	refusal := d.patchLocked(ctx, whole)
	if !apierrors.IsInvalid(refusal) || len(summary) == 0 {
		return d.explain(ctx, refusal)
	}
	only := func(types []string, fields map[string]any) statusWrite {
		changes := slices.DeleteFunc(slices.Clone(whole.changes), func(c Change) bool {
			return !c.Remove && !slices.Contains(types, c.Type)
		})
		return statusWrite{changes, whole.observe && (len(changes) > 0 || !d.hasUnknownShape()), fields}
	}
	refused := whole
	parts := []statusWrite{
		only(summary, whole.fields), only(summary[:1], whole.fields), only(summary, nil), only(summary[:1], nil),
	}
	for _, part := range parts {
		if len(part.changes) == len(refused.changes) && len(part.fields) == len(refused.fields) {
			continue
		}
		err := d.patchLocked(ctx, part)
		if apierrors.IsInvalid(err) {
			refused = part
			continue
		}
		if err != nil {
			return d.explain(ctx, err)
		}
		// With the waits out of the status, a schema that has room for one summary is no mistake.
		lacksOnlySummary := len(part.fields) == len(whole.fields) && len(only(summary, nil).changes) == len(whole.changes)
		if d.store.Destination == ToAnnotation && lacksOnlySummary && isSchemaRefusal(refusal) {
			return nil
		}
		break
	}
	return d.explain(ctx, refusal)
}

// patchLocked sends the write under an optimistic lock. A merge patch replaces the whole list,
// so the lock is what keeps the conditions of other controllers.
func (d *Draft) patchLocked(ctx context.Context, w statusWrite) error {
	base, err := d.persistedLocked(ctx)
	if err != nil {
		return err
	}
	reply, err := d.patchOver(ctx, base, w)
	if reply == nil {
		return err
	}
	return d.takeStatusReplyLocked(reply, w)
}

// patchOver sends the write as a patch of base, the stored owner, and again if the CRD requires more fields. It
// returns the API server's reply, or nil if nothing was written.
func (d *Draft) patchOver(ctx context.Context, base client.Object, w statusWrite) (client.Object, error) {
	conditions, _ := Conditions(base)
	mayLackRequired := len(conditions) == 0
	for {
		reply := base.DeepCopyObject().(client.Object)
		if err := d.edit(reply, w.changes, w.observe); err != nil {
			return nil, err
		}
		fields, err := statusDiff(base, reply)
		if err != nil {
			return nil, err
		}
		fields = overlay(w.fields, fields)
		if len(fields) == 0 {
			return nil, nil // It differs only in what the owner's Go type has no room for.
		}
		if mayLackRequired {
			d.addRequired(fields, base)
		}
		body, err := json.Marshal(map[string]any{
			"metadata": map[string]string{"resourceVersion": base.GetResourceVersion()}, "status": fields,
		})
		if err != nil {
			return nil, err
		}
		sentFor := d.store.schemaOf(d.owner)
		err = d.store.Kube.PatchStatus(ctx, reply, client.RawPatch(types.MergePatchType, body))
		if err == nil {
			return reply, nil
		}
		d.memory.writeFailed(base.GetResourceVersion(), err)
		names, isNew := d.learnRequired(err, sentFor)
		if canDoBetter := isNew || names > 0 && !mayLackRequired; !canDoBetter {
			return nil, err
		}
		mayLackRequired = true
	}
}

// takeStatusReplyLocked takes the reply to a status write for the stored owner, and notices what a schema has
// dropped.
func (d *Draft) takeStatusReplyLocked(reply client.Object, w statusWrite) error {
	if err := d.takeReplyLocked(reply); err != nil {
		return err
	}
	if observed, _ := Observed(reply); w.observe {
		d.memory.mu.Lock()
		d.memory.observed, d.memory.prunesObserved = d.ownerGeneration, observed != d.ownerGeneration
		d.memory.mu.Unlock()
	}
	if d.store.Destination == ToAnnotation {
		return nil // No state is lost with what the schema drops.
	}
	for _, change := range w.changes {
		if stored, _ := d.conditions.get(change.Type); !change.Remove && !Same(stored, change.Condition) {
			return fmt.Errorf("the API server pruned condition %q: regenerate and apply the CRD, so that status.conditions "+
				"has type, status, reason and message, or %s", change.Type, otherStoreAdvice)
		}
	}
	return nil
}

// takeReplyLocked makes the owner as it has just been written the stored one.
func (d *Draft) takeReplyLocked(reply client.Object) error {
	d.reply, d.version = reply, reply.GetResourceVersion()
	d.memory.wrote(d.version, reply)
	err := d.readFromLocked(reply)
	d.noteStoredLocked()
	return err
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

// callerFieldsLocked returns where the caller's status differs from the persisted one, but for
// the conditions and a status.observedGeneration that this pass has written.
func (d *Draft) callerFieldsLocked(ctx context.Context) (map[string]any, error) {
	base, err := d.persistedLocked(ctx)
	if err != nil {
		return nil, err
	}
	mine := d.owner
	if d.reply != nil {
		mine = d.owner.DeepCopyObject().(client.Object)
		if err := d.copySavedLocked(mine, d.conditions.keys(), true); err != nil {
			return nil, err
		}
	}
	fields, err := statusDiff(base, mine)
	delete(fields, "conditions")
	return fields, err
}

// knownAtVersionLocked returns the owner as stored at the pass's version, if memory has it.
func (d *Draft) knownAtVersionLocked(ctx context.Context) client.Object {
	if known := d.newestKnownLocked(ctx); known != nil && known.GetResourceVersion() == d.newestVersionLocked() {
		return known
	}
	return nil
}

// newestKnownLocked returns the owner from our last write if that is the pass's version, or else from the cache. It
// is nil if neither has it in the caller's Go type.
func (d *Draft) newestKnownLocked(ctx context.Context) client.Object {
	d.memory.mu.Lock()
	known := d.memory.reply
	d.memory.mu.Unlock()
	if known == nil || known.GetResourceVersion() != d.newestVersionLocked() {
		known, _ = d.memory.registration.Cached(ctx)
	}
	if known == nil || kube.RepresentationOf(known) != kube.RepresentationOf(d.owner) {
		return nil
	}
	return known
}

// persistedLocked returns the owner as stored at the pass's version, without the caller's
// unsaved edits. The result must not be changed.
func (d *Draft) persistedLocked(ctx context.Context) (client.Object, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	version := d.newestVersionLocked()
	if known := d.newestKnownLocked(ctx); known != nil {
		if known.GetResourceVersion() == version {
			return known, nil
		}
		if kube.Older(version, known.GetResourceVersion()) {
			return nil, errOwnerChanged
		}
	}
	live, err := d.liveOwner(ctx)
	if err == nil && version != "" && live.GetResourceVersion() != version {
		return nil, errOwnerChanged
	}
	return live, err
}

// liveOwner asks the API server for the owner.
func (d *Draft) liveOwner(ctx context.Context) (client.Object, error) {
	live := kube.Blank(d.owner)
	err := d.store.Kube.Get(ctx, d.memory.registration.Key(), live)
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

// explain adds the fix to the error of a status patch. An admission webhook or policy
// may refuse one with any status, and then its own words are the only guide.
func (d *Draft) explain(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case kube.IsRBACRefusal(err):
		return fmt.Errorf("grant the operator patch on the status subresource of %s: %w", d.describeOwner(), err)
	case apierrors.IsNotFound(err):
		return d.explainNotFound(ctx)
	case isSchemaRefusal(err):
		return &RefusedError{fmt.Errorf("the schema of %s refuses its status: %s: %w", d.describeOwner(),
			d.fixForSchema(err), err)}
	}
	return fmt.Errorf("saving the conditions of %s: %w", d.describeOwner(), err)
}

func (d *Draft) explainNotFound(ctx context.Context) error {
	if _, err := d.liveOwner(ctx); err != nil {
		return err
	}
	fix := "add +kubebuilder:subresource:status to its type"
	if d.store.Kube.Cluster() == nil {
		fix = "build the fake client with WithStatusSubresource"
	}
	switch {
	case d.store.Destination != ToAnnotation:
		fix += ", or " + otherStoreAdvice
	case d.hasUnknownShape(): // Nothing has said that it has conditions.
		d.store.learn(d.owner, func(s *schema) { s.hasNoStatus = true })
		return nil
	}
	// The cause is left out, or client.IgnoreNotFound would swallow this.
	return fmt.Errorf("%s has no status subresource: %s", d.describeOwner(), fix)
}

// invalidFields returns what the API server has said of single fields.
func invalidFields(err error) []metav1.StatusCause {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsInvalid(err) || refusal.Status().Details == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(refusal.Status().Details.Causes), func(c metav1.StatusCause) bool {
		return c.Field == ""
	})
}

// isSchemaRefusal reports whether the CRD's schema has refused a write. A policy's refusal names no field, and a
// webhook's says whose it is.
func isSchemaRefusal(err error) bool {
	return len(invalidFields(err)) > 0 && !strings.HasPrefix(err.Error(), "admission webhook")
}

func (d *Draft) fixForSchema(err error) string {
	isAboutConditions := slices.ContainsFunc(invalidFields(err), func(c metav1.StatusCause) bool {
		return strings.Contains(c.Field, "conditions")
	})
	switch {
	case !isAboutConditions:
		return "set the required fields on the owner before you wait, or give them defaults in the CRD"
	case d.store.Destination == ToAnnotation:
		return "set only conditions that the CRD allows"
	}
	return "let the CRD take these conditions, or " + otherStoreAdvice
}

func (d *Draft) describeOwner() string {
	return kube.Describe(d.store.Kube.KindName(d.owner), d.memory.registration.Key())
}
