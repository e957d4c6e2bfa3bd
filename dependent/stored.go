package dependent

import (
	"context"
	"errors"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/objects"
)

// Stored is for a desired function that keeps part of what is stored, such as a generated password. It fills
// into, which must be of the step's kind and have a name, with that object of the step. An empty namespace
// means the owner's. The copy lacks the workflow's own labels, annotations and owner references.
//
// It reports false if the API server confirms that there is none, or if it is another's. The object is then
// written only if it is still as it was read. Otherwise desired is called again, so two leaders end with
// one value. Once the object exists, it costs no request.
func Stored(ctx context.Context, into client.Object) (found bool, err error) {
	reads, ok := ctx.Value(storedKey{}).(*storedReads)
	if !ok {
		return false, errors.New("dependent.Stored works only in the desired function of an Object or Objects step: pass the context that it was given")
	}
	key, version, err := reads.set.ReadStored(ctx, into)
	reads.mu.Lock()
	defer reads.mu.Unlock()
	if err != nil {
		reads.err = err
		return false, err
	}
	if reads.versions == nil {
		reads.versions = map[client.ObjectKey]string{}
	}
	reads.versions[key] = version
	return version != "", nil
}

type storedKey struct{}

// storedReads notes what one call of desired reads with [Stored].
type storedReads struct {
	set *objects.Set

	mu       sync.Mutex
	versions map[client.ObjectKey]string
	err      error
}

func (s *storedReads) context(ctx context.Context) context.Context {
	return context.WithValue(ctx, storedKey{}, s)
}

// failure is the error of a read, which desired may have taken for an absence.
func (s *storedReads) failure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}
