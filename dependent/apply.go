package dependent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
)

const (
	// noSuchVersion makes an apply create-only. The API server ignores the version
	// when it creates, and otherwise finds it in conflict. A plain create would
	// leave the fields to an Update entry, from which no apply can remove them.
	noSuchVersion = "9223372036854775807"
	// maxTries bounds how often one object is read again after losing a race.
	maxTries = 5
)

// errReadAgain says that the object is no longer as it was read.
var errReadAgain = errors.New("it keeps changing while it is written")

// A member is one desired object of a step, in one run.
type member struct {
	*turn
	entry
	kind    *kind
	desired any
}

// ensure brings the object to its desired state, and judges it. The object is nil
// unless it is in that state.
func (m *member) ensure(ctx context.Context) (client.Object, condition.Verdict, error) {
	floor := m.memory.objects[m.key].resourceVersion
	live, err := m.read(ctx, m.kind, m.key, floor)
	if err == nil && live == nil && floor == "" && m.watches() && m.pastRun() == nil {
		// Only a floor makes the reader confirm an absence.
		if live, err = m.readLive(ctx, m.kind, m.key); live != nil {
			// The cache is behind, or has a selector and will never report a change.
			m.wake(soon)
		}
	}
	if err == nil && m.timingOut() {
		live, err = m.readLive(ctx, m.kind, m.key)
	}
	for try := 1; err == nil; try++ {
		obj, verdict, failure := m.converge(ctx, live)
		if !errors.Is(failure, errReadAgain) || try == maxTries {
			return obj, verdict, failure
		}
		live, err = m.readLive(ctx, m.kind, m.key)
	}
	return nil, condition.Verdict{}, err
}

func (m *member) converge(ctx context.Context, live client.Object) (client.Object, condition.Verdict, error) {
	if live == nil || live.GetDeletionTimestamp() != nil {
		return m.convergeAbsent(ctx, live)
	}
	last := m.memory.objects[m.key]
	changed := last.resourceVersion != live.GetResourceVersion()
	if !last.covers(m.digest, live, m.flow.marks.manager) || changed && !m.owns(live) {
		return m.apply(ctx, live)
	}
	if changed {
		last.resourceVersion = live.GetResourceVersion()
		m.memory.track(m.key, last)
	}
	// The owner may have lost its finalizer since the object was applied.
	if err := m.provideForDeletion(ctx, live); err != nil {
		return nil, condition.Verdict{}, err
	}
	return m.judge(ctx, live)
}

// convergeAbsent handles an object that is missing, or will be once it has terminated.
func (m *member) convergeAbsent(ctx context.Context, live client.Object) (client.Object, condition.Verdict, error) {
	if live != nil {
		m.noteTerminatingJob(live)
	}
	if verdict := m.pastRun(); verdict != nil {
		if live == nil {
			delete(m.memory.objects, m.key)
		}
		body, err := render(m.kind, m.desired)
		if err != nil {
			return nil, condition.Verdict{}, err
		}
		m.stamp(body)
		obj, err := m.kind.convert(body)
		return obj, *verdict, err
	}
	if live != nil {
		return nil, pending("it is being deleted, and will be created again"), nil
	}
	return m.apply(ctx, nil)
}

// provideForDeletion saves on the owner what teardown needs to find the object.
func (m *member) provideForDeletion(ctx context.Context, obj client.Object) error {
	elsewhere := m.key.Namespace != "" && m.key.Namespace != m.owner.GetNamespace()
	needsFinalizer := m.cleanup != Retain && !m.canOwn(m.key.Namespace) || m.holds(m.kind, obj)
	if !elsewhere && !needsFinalizer {
		return nil
	}
	if elsewhere && !slices.Contains(m.recorded().Namespaces, m.key.Namespace) {
		m.amend(func(s *stepRecord) {
			s.Namespaces = append(s.Namespaces, m.key.Namespace)
			slices.Sort(s.Namespaces)
		})
	}
	if needsFinalizer {
		return m.save(ctx, addFinalizer)
	}
	return m.save(ctx, leaveFinalizer)
}

// apply writes the object, provided that it is still live, or still missing.
func (m *member) apply(ctx context.Context, live client.Object) (client.Object, condition.Verdict, error) {
	var none condition.Verdict
	if live != nil {
		if objection, err := m.objection(ctx, live); err != nil {
			return nil, none, err
		} else if objection != nil {
			return nil, *objection, nil
		}
		// The garbage collector may be orphaning it for a deletion that the cache has
		// not shown yet. Putting the reference back would have it deleted.
		if m.referenced() && !m.isReferencedBy(live) {
			if err := m.confirmOwner(ctx); err != nil {
				return nil, none, err
			}
		}
	}
	body, err := m.body(live)
	if err == nil {
		err = m.provideForDeletion(ctx, body)
	}
	if err != nil {
		return nil, none, err
	}
	// If the reply is lost, neither the last receipt nor the cache says what is there.
	last := m.memory.objects[m.key]
	m.memory.track(m.key, receipt{uid: last.uid, resourceVersion: last.resourceVersion})

	err = m.flow.waiter.Client().Apply(ctx, client.ApplyConfigurationFromUnstructured(body), client.FieldOwner(m.flow.marks.manager), client.ForceOwnership)
	switch {
	case apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err):
		return nil, none, fmt.Errorf("%w: %s", errReadAgain, err.Error())
	case apierrors.IsInvalid(err):
		verdict, err := m.rejected(ctx, live, err)
		return nil, verdict, err
	case err != nil:
		return nil, none, fmt.Errorf("applying: %w", m.redact(err))
	}
	if m.cleanup == Retain && m.isReferencedBy(body) {
		// An earlier writer set the reference, so no apply removes it.
		_, err := m.release(ctx, body, true)
		return nil, none, cmp.Or(err, errReadAgain)
	}
	obj, err := m.kind.convert(body)
	if err != nil {
		return nil, none, err
	}
	m.memory.track(m.key, receiptFor(m.digest, obj, m.flow.marks.manager))
	if live == nil && m.watches() {
		// If the cache has a selector that leaves the object out, no event will come.
		m.wake(soon)
	}
	return m.judge(ctx, obj)
}

// body returns what to apply over live, which may be nil.
func (m *member) body(live client.Object) (*unstructured.Unstructured, error) {
	body, err := render(m.kind, m.desired)
	if err != nil {
		return nil, err
	}
	m.stamp(body)
	m.stampJob(body, live)
	if live == nil {
		body.SetResourceVersion(noSuchVersion)
	} else {
		body.SetUID(live.GetUID())
		body.SetResourceVersion(live.GetResourceVersion())
	}
	return body, nil
}

func (m *member) judge(ctx context.Context, obj client.Object) (client.Object, condition.Verdict, error) {
	verdict := m.evaluate(obj)
	if m.readyWhen == nil && verdict.State != condition.Met {
		hasStatus, err := m.kind.hasStatus(ctx, obj)
		if err != nil {
			return nil, verdict, err
		}
		if !hasStatus {
			verdict = met("exists")
		}
	}
	m.noteJob(obj, verdict)
	return obj, verdict, nil
}

func (t *turn) evaluate(obj client.Object) condition.Verdict {
	if t.readyWhen != nil {
		return t.readyWhen.Evaluate(obj)
	}
	return condition.Ready().Evaluate(obj)
}
