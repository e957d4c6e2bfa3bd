package objects

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/fields"
)

// An error from this file is retried with the controller's backoff, so it stands for all that time
// can cure: admission, quota, a busy port. A Failed verdict says that the desired object must change.

// applyOrResolve applies body to live, which may be nil, and deals with a refusal. It returns the
// reply, or else what came of the object.
func (s *Set) applyOrResolve(ctx context.Context, m *member, body *unstructured.Unstructured, live client.Object) (client.Object, outcome, error) {
	if live == nil {
		return s.create(ctx, m, body)
	}
	s.markChange(body, live)
	last := s.lastAppliedTo(live, body)
	last.isSameAsBody = last.isSameAsBody || m.known.desired == m.digest && m.known.uid == live.GetUID()
	kept, changed := sortImmutable(s.Immutable, last, body, live, false)
	if len(changed) > 0 {
		result, err := s.replace(ctx, m, target{live: live}, withStoredValues(body, live, kept), changed)
		return nil, result, err
	}
	body = withStoredValues(body, live, kept)

	next, err := s.managersFor(ctx, body, live)
	if err != nil {
		return nil, outcome{}, err
	}
	t, err := s.handOver(ctx, target{live: live}, next)
	if err != nil {
		return nil, outcome{}, s.explain("preparing its managedFields", err)
	}
	reply, err := s.applyTo(ctx, t, body)
	if kept, _ = sortImmutable(s.immutableIn(causesOf(err)), last, body, live, true); len(kept) > 0 {
		body = withStoredValues(body, live, kept)
		reply, err = s.applyTo(ctx, t, body)
	}
	if next = s.withoutConflicts(ctx, t, body, lasting(causesOf(err))); next != nil {
		if t, err = s.handOver(ctx, t, next); err == nil {
			reply, err = s.applyTo(ctx, t, body)
		}
	}
	if _, changed = sortImmutable(s.immutableIn(causesOf(err)), last, body, live, true); len(changed) > 0 {
		result, err := s.replace(ctx, m, t, body, changed)
		return nil, result, err
	}
	if err != nil {
		result, err := s.refused(err, body)
		return nil, result, err
	}
	return reply, outcome{}, nil
}

func (s *Set) create(ctx context.Context, m *member, body *unstructured.Unstructured) (client.Object, outcome, error) {
	// The next apply hands the field over.
	if replicas := s.Owner.Carried(s.Step, m.key).Replicas; replicas != nil && s.Replace && valueAt(body.Object, replicasPath) == nil {
		body = body.DeepCopy()
		_ = unstructured.SetNestedField(body.Object, *replicas, replicasPath.Names()...) // The server refuses a spec that is no map.
	}
	reply, err := s.apply(ctx, body, nil)
	var result outcome
	switch lacksNamespace := apierrors.IsNotFound(err); {
	case s.DryRun && lacksNamespace: // An earlier step may be about to create it.
		result, err = s.imagine(ctx, body)
	case err != nil:
		result, err = s.refused(err, body)
	}
	return reply, result, err
}

// refused says what follows from an apply that has failed.
func (s *Set) refused(refusal error, body *unstructured.Unstructured) (outcome, error) {
	causes := causesOf(refusal)
	if len(lasting(causes)) > 0 {
		s.recheckLater() // The rules may change, as a CRD's schema does.
		return outcome{verdict: failed(s.describeCauses(causes))}, nil
	}
	err := s.explain("applying", refusal)
	if holder := s.holderOfAllocations(body); len(causes) > 0 && holder != "" {
		err = fmt.Errorf("%w; this owner's %s has it, and is not deleted before its successor exists: delete it by hand, or change the port", err, holder)
	}
	return outcome{}, err
}

// explain says what was being done when a write failed.
func (s *Settings) explain(doing string, err error) error {
	if errors.Is(err, errReadAgain) || errors.Is(err, ErrStaleOwner) {
		return err
	}
	if causes := causesOf(err); len(causes) > 0 {
		return errors.New(doing + ": " + s.describeCauses(causes))
	}
	return fmt.Errorf("%s: %w", doing, err)
}

// maxSuspects bounds the dry runs of one search for conflicts.
const maxSuspects = 64

// withoutConflicts returns managedFields under which body is valid, because the apply then removes what
// another writer or a default has left in its way, such as an env var's value beside our valueFrom. It
// returns nil if there are none. Dry runs prove each removal necessary.
func (s *Set) withoutConflicts(ctx context.Context, t target, body *unstructured.Unstructured, causes []cause) managers {
	if len(causes) == 0 {
		return nil
	}
	next := t.managers()
	merged := s.mergedUnder(next, body, t.live)
	var suspects []fields.Path
	for _, d := range fields.Diff(fields.In(next...), contentOf(merged), contentOf(body)) {
		if d.Removed && slices.ContainsFunc(causes, func(c cause) bool { return c.isNear(d.Path) }) {
			suspects = append(suspects, d.Path)
		}
	}
	if len(suspects) == 0 {
		return nil
	}
	// A rule about the change itself, such as "not while a snapshot is taken", lets the same state be created. It is not to be got round.
	isAlsoRefused := func(c cause) bool {
		return !c.isBusy() && slices.ContainsFunc(causes, func(other cause) bool { return other.field == c.field && other.detail == c.detail })
	}
	if !slices.ContainsFunc(causesOf(s.tryCreate(ctx, merged)), isAlsoRefused) {
		return nil
	}
	left := len(causes)
	for _, path := range suspects[:min(len(suspects), maxSuspects)] {
		tried := s.seize(next, path)
		_, err := s.tryApplyUnder(ctx, tried, body, t.live)
		remaining := len(causesOf(err))
		switch {
		case err == nil:
			return tried
		case remaining > 0 && remaining < left:
			next, left = tried, remaining
		}
	}
	return nil
}

// isNear reports whether the field at path is the cause's own, its sibling or its child, or an item beside the cause's.
func (c cause) isNear(path fields.Path) bool {
	names, own := path.Names(), c.names()
	if len(own) == 0 || len(names) == 0 || names[0] == "metadata" {
		return false
	}
	parent, ownParent := names[:len(names)-1], own[:len(own)-1]
	return slices.Equal(parent, ownParent) || slices.Equal(parent, own) || slices.Equal(names, ownParent)
}
