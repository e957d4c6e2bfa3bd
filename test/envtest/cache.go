package envtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// installLimit bounds one source's installation, so that a stalled network ends in an error.
const installLimit = 15 * time.Minute

// source is somewhere to get the binaries from.
type source struct {
	name, version string
	// install puts them in prefix/bin. Whatever it runs, it runs under g.
	install func(ctx context.Context, g *guard, prefix string) error
}

var sources = []source{
	{"conda-forge", condaKubernetes, installFromConda},
	{"envtest", downloadKubernetes, installFromRelease},
}

func (s source) prefix(cache string) string {
	return filepath.Join(cache, strings.Join([]string{s.name, s.version, runtime.GOOS, runtime.GOARCH}, "-"))
}

// cachedBundle returns a directory of the cache that holds the binaries,
// filling it first if need be.
func cachedBundle(ctx context.Context) (string, error) {
	base, err := os.UserCacheDir()
	if err != nil {
		return "", noBinaries(err)
	}
	cache := filepath.Join(base, "kubewait", "envtest")
	if dir, ok := lookUp(cache); ok {
		return dir, nil
	}

	if err := os.MkdirAll(cache, 0o755); err != nil {
		return "", noBinaries(err)
	}
	lock := flock.New(filepath.Join(cache, "lock"))
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return "", fmt.Errorf("locking %s: %w", lock.Path(), err)
	}
	defer lock.Close()
	if dir, ok := lookUp(cache); ok {
		return dir, nil
	}

	fmt.Fprintf(os.Stderr, "envtest: installing etcd and Kubernetes in %s (first run only)\n", cache)
	var failures []error
	for _, s := range sources {
		err := s.fill(ctx, cache)
		if err == nil {
			return filepath.Join(s.prefix(cache), "bin"), nil
		}
		if ctx.Err() != nil {
			return "", fmt.Errorf("installing from %s: %w", s.name, context.Cause(ctx))
		}
		failures = append(failures, fmt.Errorf("%s: %w", s.name, err))
	}
	return "", noBinaries(errors.Join(failures...))
}

func lookUp(cache string) (dir string, ok bool) {
	for _, s := range sources {
		if checkBundle(s.prefix(cache)) == nil {
			return filepath.Join(s.prefix(cache), "bin"), true
		}
	}
	return "", false
}

// fill installs beside the final place and renames, so that readers, who take
// no lock, see a whole bundle or none.
func (s source) fill(ctx context.Context, cache string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, installLimit)
	defer cancel()
	g, err := newGuard(cache)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, g.close()) }()

	staged := g.path("prefix")
	if err := s.install(ctx, g, staged); err != nil {
		return err
	}
	if err := checkBundle(staged); err != nil {
		return err
	}
	// Anything already there is damaged, or lookUp would have found it.
	if err := os.RemoveAll(s.prefix(cache)); err != nil {
		return err
	}
	return os.Rename(staged, s.prefix(cache))
}

func checkBundle(prefix string) error {
	for _, name := range essential {
		if _, err := executable(filepath.Join(prefix, "bin", name)); err != nil {
			return err
		}
	}
	return nil
}

func noBinaries(cause error) error {
	return fmt.Errorf("no control-plane binaries: set KUBEBUILDER_ASSETS to a directory with %s (setup-envtest makes one), or %s\n%w",
		strings.Join(essential, ", "), condaAdvice(), cause)
}
