package pass

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/apply"
	"github.com/kubewait/kubewait/dependent/internal/marks"
	"github.com/kubewait/kubewait/dependent/internal/panics"
	"github.com/kubewait/kubewait/dependent/internal/policy"
	"github.com/kubewait/kubewait/dependent/internal/removal"
)

type storedReaderKey struct{}

// Stored serves dependent.Stored.
func Stored(ctx context.Context, into client.Object) (found bool, err error) {
	reader, ok := ctx.Value(storedReaderKey{}).(*apply.StoredReader)
	if !ok {
		return false, errors.New("dependent.Stored works only in the desired function of an Object or Objects step: " +
			"pass the context that it was given")
	}
	return reader.Read(ctx, into)
}

// callDesired calls the author's function, in which [Stored] works through the reader.
func callDesired(ctx context.Context, run *stepRun) ([]any, *apply.StoredReader, error) {
	reader := &apply.StoredReader{Step: run.objects, JobEnds: run.pass.record.Get().Jobs}
	unrendered, err := run.Desired(context.WithValue(ctx, storedReaderKey{}, reader), run.pass.shownOwner())
	return unrendered, reader, err
}

// desire works out what an Object or Objects step wants in this pass. It writes to none of its objects.
func desire(ctx context.Context, run *stepRun) (desired *apply.Desired, err error) {
	defer panics.Recover(ctx, &err)
	_ = askIfRetained(ctx, run) // Its error holds only a deletion.
	unrendered, reader, err := callDesired(ctx, run)
	versions, readErr := reader.Versions()
	if err = cmp.Or(run.errorOf(err), readErr); err != nil {
		return nil, err
	}
	in := apply.DesireInput{Unrendered: unrendered, ReadVersions: versions}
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
	input.Names = source.Node.Names()
	var salt string
	if !policy.IsMadeOfObjects(source.ValueType) {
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
		if input.Hash, err = policy.HashOfValue(content, salt); err != nil {
			return input, fmt.Errorf("RestartOn needs a value that JSON can encode from step %q: %w", source.Name, err)
		}
	}
	return input, nil
}
