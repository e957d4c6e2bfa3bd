package main

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubewait/kubewait/internal/testbed"
)

// lull is how long an operator must do nothing to count as at rest.
const lull = 300 * time.Millisecond

// A fleet is some owners, and the operator that serves them.
type fleet struct {
	namespace string
	size      int
	// The last shared of the owners are in sharedNamespace, which another fleet has too.
	shared          int
	sharedNamespace string
	// selected, if set, limits the operator's cache.
	selected labels.Set
	operator operator
	*journal
	*process
}

// newFleet returns a fleet that is empty and not running.
func newFleet(ctx context.Context, size int, op operator) (*fleet, error) {
	namespace, err := newNamespace(ctx)
	return &fleet{namespace: namespace, size: size, operator: op, journal: newJournal(size)}, err
}

// withFleet calls use with a new fleet, and then halts that.
func withFleet(ctx context.Context, size int, op operator, use func(*fleet) error) (err error) {
	f, err := newFleet(ctx, size, op)
	if err != nil {
		return err
	}
	defer f.haltInto(&err)
	return use(f)
}

// newFleets returns kubewait's fleet and its peer's, whose owners each wait for a ConfigMap of their own.
func newFleets(ctx context.Context, size int) (fleets [2]*fleet, err error) {
	for i, op := range []operator{withKubewait, withWatches} {
		if fleets[i], err = newFleet(ctx, size, op); err != nil {
			return fleets, err
		}
	}
	return fleets, nil
}

func (f *fleet) namespaceOf(owner int) string {
	if owner >= f.size-f.shared {
		return f.sharedNamespace
	}
	return f.namespace
}

func (f *fleet) start(ctx context.Context) (err error) {
	j, namespaces := f.journal, []string{f.namespace}
	if f.shared > 0 {
		namespaces = append(namespaces, f.sharedNamespace)
	}
	f.process, err = startProcess(ctx, namespaces, f.selected, func(mgr manager.Manager) error { return f.operator(ctx, mgr, j) })
	return err
}

// startWaiting creates the owners and starts the operator, and returns once all of them wait.
func (f *fleet) startWaiting(ctx context.Context) error {
	if err := f.createOwners(ctx, 0, f.size); err != nil {
		return err
	}
	if err := f.start(ctx); err != nil {
		return err
	}
	return f.rest(ctx, f.size, 0)
}

// halt stops the operator, if it runs, and forgets all about it.
func (f *fleet) halt() error {
	if f.process == nil {
		return nil
	}
	stop := f.stop
	f.process, f.journal = nil, newJournal(f.size)
	return stop()
}

// haltInto is for defer.
func (f *fleet) haltInto(err *error) { *err = errors.Join(*err, f.halt()) }

// createOwners creates those with numbers in [from, to).
func (f *fleet) createOwners(ctx context.Context, from, to int) error {
	return inParallel(ctx, to-from, func(ctx context.Context, i int) error {
		_, err := createOwner(ctx, f.namespaceOf(from+i), from+i)
		return err
	})
}

// createWithFlags is createOwners, with a ConfigMap for each.
func (f *fleet) createWithFlags(ctx context.Context, from, to int) error {
	err := inParallel(ctx, to-from, func(ctx context.Context, i int) error {
		return testbed.Client().Create(ctx, newFlag(f.namespaceOf(from+i), subjectName(from+i), false))
	})
	if err != nil {
		return err
	}
	return f.createOwners(ctx, from, to)
}

// populate is createWithFlags, and returns once all owners up to there wait.
func (f *fleet) populate(ctx context.Context, from, to int) error {
	if err := f.createWithFlags(ctx, from, to); err != nil {
		return err
	}
	return f.rest(ctx, to, 0)
}

// set updates one owner's ConfigMap.
func (f *fleet) set(ctx context.Context, owner int, ready bool) error {
	flag := newFlag(f.namespace, subjectName(owner), ready)
	f.sending(owner)
	return testbed.Client().Update(ctx, flag)
}

// rest returns once the owners are as given, and the operator has nothing left to do.
func (f *fleet) rest(ctx context.Context, waiting, met int) error {
	if err := f.await(ctx, waiting, met); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	activity := func() int64 { return f.sent() + f.reconciles.Load() }
	for last := int64(-1); last != activity() || f.unanswered.Load() > 0; {
		last = activity()
		if err := sleep(ctx, lull); err != nil {
			return err
		}
	}
	return nil
}
