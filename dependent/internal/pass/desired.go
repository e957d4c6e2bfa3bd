package pass

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/apply"
	"github.com/kubewait/kubewait/dependent/internal/marks"
	"github.com/kubewait/kubewait/dependent/internal/mistake"
	"github.com/kubewait/kubewait/dependent/internal/panics"
	"github.com/kubewait/kubewait/dependent/internal/policy"
	"github.com/kubewait/kubewait/dependent/internal/removal"
	"github.com/kubewait/kubewait/internal/engine"
)

type storedReaderKey struct{}

// Stored serves dependent.Stored.
func Stored(ctx context.Context, into client.Object) (found bool, err error) {
	reader, ok := ctx.Value(storedReaderKey{}).(*apply.StoredReader)
	if !ok {
		return false, mistake.Errorf("dependent.Stored works only in the desired function of an Object or Objects step: " +
			"pass the context that it was given")
	}
	return reader.Read(ctx, into)
}

// callDesired calls the author's function, in which [Stored] works through the reader.
func callDesired(ctx context.Context, run *stepRun) (unrendered []any, reader *apply.StoredReader, err error) {
	reader = &apply.StoredReader{Step: run.objects, JobEnds: run.pass.record.Get().Jobs}
	err = engine.CallWithin(ctx, run.checkTimeout(), func(ctx context.Context) (err error) {
		unrendered, err = run.Desired(context.WithValue(ctx, storedReaderKey{}, reader), run.pass.shownOwner())
		return err
	})
	return unrendered, reader, err
}

// desire works out what an Object or Objects step wants in this pass. It writes to none of its objects.
func desire(ctx context.Context, run *stepRun) (desired *apply.Desired, err error) {
	defer panics.Recover(ctx, &err)
	_ = askIfRetained(ctx, run) // Its error holds only a deletion.
	unrendered, reader, err := callDesired(ctx, run)
	read, readErr := reader.States()
	if err = cmp.Or(run.errorOf(err), readErr); err != nil {
		return nil, err
	}
	in := apply.DesireInput{Unrendered: unrendered, Read: read}
	for _, source := range run.RestartOn {
		input, err := restartInputOf(ctx, run, source)
		if err != nil {
			return nil, err
		}
		in.RestartOn = append(in.RestartOn, input)
	}
	return apply.Desire(ctx, run.objects, in)
}

// formerSearchOf calls desired for a step that is to be deleted, at a time when that need not work.
func formerSearchOf(ctx context.Context, run *stepRun) (search *removal.FormerSearch) {
	search = &removal.FormerSearch{}
	defer func() { _ = recover() }()
	unrendered, _, err := callDesired(ctx, run)
	search.Unrendered, search.AreKnown = unrendered, err == nil
	return search
}

// restartInputOf returns the content of a step that this one restarts on.
func restartInputOf(ctx context.Context, run *stepRun, source *Step) (input apply.RestartInput, err error) {
	input.Names, input.HashBeforeTakeover = source.Node.Names(), run.pass.record.Get().TakenOver[source.Name]
	var salt string
	isMadeOfObjects := policy.IsMadeOfObjects(source.ValueType)
	if !isMadeOfObjects || source.Type == Computed { // A Secret that is computed has no UID to key its hash.
		if salt, err = run.pass.record.Salt(ctx); err != nil {
			return input, err
		}
		for i := range input.Names { // Under another salt it is a new input, and so restarts nothing.
			input.Names[i] += "@" + marks.ShortHash([]byte(salt))
		}
	}
	switch content, err := valueOf(ctx, run, source); {
	case run.resultOf(source).isOff():
		input.Hash = "off"
	case errors.Is(err, ErrNoValue):
	case err != nil:
		return input, run.errorOf(err)
	case salt == "":
		input.Hash = policy.HashOfObjects(content)
	default:
		if isMadeOfObjects {
			content = policy.HashOfObjects(content)
		}
		if input.Hash, err = policy.HashOfValue(content, salt); err != nil {
			return input, mistake.Errorf("RestartOn needs a value that JSON can encode from step %q: %w", source.Name, err)
		}
	}
	return input, nil
}

// recordInputBeforeTakeover comes before the objects of a step that a workload restarts on are first written. It saves
// the hash of those that exist, since the workload has none yet to tell a change by. That none exists is saved only
// where former code may have left a workload, to spare every other new owner the write.
func recordInputBeforeTakeover(ctx context.Context, run *stepRun, desired *apply.Desired) error {
	if !run.isRestartInput {
		return nil
	}
	isOurs := func(o apply.DesiredObject) bool {
		obj := run.objects.View.Get(o.Key)
		return obj != nil && run.objects.IsOurs(obj)
	}
	if slices.ContainsFunc(desired.Objects(), isOurs) {
		return nil
	}
	var existing []client.Object
	for _, wanted := range desired.Objects() {
		live, err := run.objects.View.Read(ctx, wanted.Key)
		if err != nil || live != nil && run.objects.IsOurs(live) { // The view may lack a write whose reply was lost.
			return err
		}
		if live != nil {
			existing = append(existing, live)
		}
	}
	// A complete pass drops the hash, so a step that already proceeds with no objects would save it in every pass.
	isAboutToCreate := len(desired.Objects()) > 0 && !wasReadyForSpec(run) && !run.prior.Released
	mayPrecedeTakeover := run.pass.workflow.config.HasFormer && isAboutToCreate
	if len(existing) == 0 && !mayPrecedeTakeover {
		return nil
	}
	run.pass.record.SetTakenOver(run.Name, policy.HashOfObjects(existing))
	return run.pass.record.Save(ctx)
}
