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
	name, version        string
	hasControllerManager bool
	// unavailable says why the source cannot be used on this machine, if it cannot.
	unavailable func() error
	// install puts the binaries in prefix/bin. Whatever it runs, it runs under g.
	install func(ctx context.Context, g *guard, prefix string) error
}

// sources are in order of preference.
var sources = []source{
	{name: "conda-forge", version: condaKubernetes, hasControllerManager: true, unavailable: condaUnavailable, install: installFromConda},
	{name: "envtest", version: downloadKubernetes, unavailable: func() error { return nil }, install: installFromRelease},
}

func (s source) prefix(cache string) string {
	return filepath.Join(cache, strings.Join([]string{s.name, s.version, runtime.GOOS, runtime.GOARCH}, "-"))
}

// cachedBundle returns a directory of the cache that holds the binaries, filling
// it first if need be. It settles for one without the controller manager only
// if no other can be installed.
func cachedBundle(ctx context.Context, wantsControllerManager bool) (string, error) {
	base, err := os.UserCacheDir()
	if err != nil {
		return "", noBinaries(err)
	}
	cache := filepath.Join(base, "kubewait", "envtest")
	for _, s := range sources {
		suffices := s.hasControllerManager || !wantsControllerManager
		if suffices && checkBundle(s.prefix(cache)) == nil {
			return filepath.Join(s.prefix(cache), "bin"), nil
		}
	}

	var failures []error
	for _, s := range sources {
		err := s.ensure(ctx, cache)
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

// ensure installs the source's bundle, unless the cache has it or another process is first.
func (s source) ensure(ctx context.Context, cache string) error {
	if checkBundle(s.prefix(cache)) == nil {
		return nil
	}
	if err := s.unavailable(); err != nil {
		return err
	}
	if err := os.MkdirAll(cache, 0o755); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(cache, "lock"))
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return fmt.Errorf("locking %s: %w", lock.Path(), err)
	}
	defer lock.Close()
	if checkBundle(s.prefix(cache)) == nil {
		return nil
	}
	fmt.Fprintf(os.Stderr, "envtest: installing etcd and Kubernetes from %s in %s\n", s.name, cache)
	return s.fill(ctx, cache)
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
	// Anything already there is damaged, or ensure would have found it.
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
	advice := fmt.Sprintf("set KUBEBUILDER_ASSETS to a directory with %s (setup-envtest makes one)", strings.Join(essential, ", "))
	if thisPlatform.hasCondaBuilds() {
		advice += ", or " + condaAdvice()
	}
	return fmt.Errorf("no control-plane binaries: %s\n%w", advice, cause)
}
