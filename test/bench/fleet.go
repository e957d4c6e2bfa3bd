package main

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubewait/kubewait/internal/testbed"
)

// lull is how long an operator must do nothing to count as at rest.
const lull = 300 * time.Millisecond

// A fleet is a namespace of owners, each waiting for a ConfigMap of its own, and
// the operator that serves it.
type fleet struct {
	namespace string
	size      int
	operator  operator
	*journal
	*process
}

// newFleets returns kubewait's fleet and its peer's, empty and not running.
func newFleets(ctx context.Context, size int) ([2]*fleet, error) {
	fleets := [2]*fleet{{operator: withKubewait}, {operator: withWatches}}
	for _, f := range fleets {
		namespace, err := newNamespace(ctx)
		if err != nil {
			return fleets, err
		}
		f.namespace, f.size, f.journal = namespace, size, newJournal(size)
	}
	return fleets, nil
}

func (f *fleet) start(ctx context.Context) (err error) {
	j := f.journal
	f.process, err = startProcess(ctx, f.namespace, func(mgr manager.Manager) error { return f.operator(ctx, mgr, j) })
	return err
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

// populate creates the owners with numbers in [from, to), and returns once all up to there wait.
func (f *fleet) populate(ctx context.Context, from, to int) error {
	err := inParallel(ctx, to-from, func(ctx context.Context, i int) error {
		return testbed.Client().Create(ctx, newFlag(f.namespace, subjectName(from+i), false))
	})
	if err != nil {
		return err
	}
	err = inParallel(ctx, to-from, func(ctx context.Context, i int) error {
		_, err := createOwner(ctx, f.namespace, from+i)
		return err
	})
	if err != nil {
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
