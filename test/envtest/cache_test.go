//go:build unix

package envtest

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha512"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/wait"
	crenvtest "sigs.k8s.io/controller-runtime/pkg/envtest"
)

// machine has an empty cache, no micromamba, and a local server for the download.
type machine struct{ path, cache string }

func isolate(t *testing.T, releases http.Handler) machine {
	if releases == nil {
		releases = http.NotFoundHandler()
	}
	server := httptest.NewServer(releases)
	t.Cleanup(server.Close)
	index := crenvtest.DefaultBinaryAssetsIndexURL
	crenvtest.DefaultBinaryAssetsIndexURL = server.URL + "/index"
	t.Cleanup(func() { crenvtest.DefaultBinaryAssetsIndexURL = index })

	actual := thisPlatform
	thisPlatform = platform{os: "linux", arch: "amd64"}
	t.Cleanup(func() { thisPlatform = actual })

	m := machine{path: t.TempDir()}
	for _, tool := range []string{"cp", "mkdir", "mv", "sleep"} {
		path, err := exec.LookPath(tool)
		require.NoError(t, err)
		require.NoError(t, os.Symlink(path, filepath.Join(m.path, tool)))
	}
	t.Setenv("PATH", m.path)
	t.Setenv("HOME", t.TempDir())
	for _, variable := range []string{
		"XDG_CACHE_HOME", "KUBEBUILDER_ASSETS", "TEST_ASSET_ETCD", "TEST_ASSET_KUBE_APISERVER",
		"TEST_ASSET_KUBECTL", "TEST_ASSET_KUBE_CONTROLLER_MANAGER",
	} {
		t.Setenv(variable, "")
	}
	base, err := os.UserCacheDir()
	require.NoError(t, err)
	m.cache = filepath.Join(base, "kubewait", "envtest")
	return m
}

// withMicromamba adds one that fills its prefix and then runs last. It returns
// the file in which each call leaves a line.
func (m machine) withMicromamba(t *testing.T, last string) (calls string) {
	calls = filepath.Join(t.TempDir(), "calls")
	bundle := fakeBundle(t, "etcd", "kube-apiserver", "kubectl", controllerManager)
	writeScript(t, filepath.Join(m.path, "micromamba"),
		fmt.Sprintf(`mkdir -p "$4/bin"; cp '%s'/* "$4/bin"; echo "$@" >>'%s'; %s`, bundle, calls, last))
	return calls
}

func (m machine) assertCacheHolds(t *testing.T, bundles ...source) {
	t.Helper()
	want := []string{filepath.Join(m.cache, "lock")}
	for _, s := range bundles {
		want = append(want, s.prefix(m.cache))
	}
	have, err := filepath.Glob(filepath.Join(m.cache, "*"))
	require.NoError(t, err)
	assert.ElementsMatch(t, want, have)
}

func writeScript(t *testing.T, path, script string) {
	require.NoError(t, os.WriteFile(path, []byte("#!/bin/sh\n"+script+"\n"), 0o700))
}

func fakeBundle(t *testing.T, names ...string) string {
	dir := t.TempDir()
	for _, name := range names {
		writeScript(t, filepath.Join(dir, name), "exit 1")
	}
	return dir
}

// untilExists returns a context that ends when the file appears.
func untilExists(t *testing.T, file string) context.Context {
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		_ = wait.PollUntilContextCancel(ctx, tick, true, func(context.Context) (bool, error) {
			_, err := os.Stat(file)
			return err == nil, nil
		})
	}()
	return ctx
}

// release serves an index and an archive in the form of envtest's.
type release struct {
	archive   []byte
	sum       [sha512.Size]byte
	downloads atomic.Int64
}

func newRelease(t *testing.T, names ...string) *release {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipped)
	for _, name := range names {
		require.NoError(t, files.WriteHeader(&tar.Header{Name: "controller-tools/envtest/" + name, Mode: 0o555, Size: int64(len(name))}))
		_, err := files.Write([]byte(name))
		require.NoError(t, err)
	}
	require.NoError(t, errors.Join(files.Close(), zipped.Close()))
	return &release{archive: archive.Bytes(), sum: sha512.Sum512(archive.Bytes())}
}

func (r *release) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if req.URL.Path == "/index" {
		fmt.Fprintf(w, "releases:\n  v%s:\n    %s:\n      hash: '%x'\n      selfLink: http://%s/archive\n",
			downloadKubernetes, archiveName(), r.sum, req.Host)
		return
	}
	r.downloads.Add(1)
	_, _ = w.Write(r.archive)
}

func TestTheEnvironmentComesFirst(t *testing.T) {
	m := isolate(t, nil)
	calls := m.withMicromamba(t, "")
	assets, other := fakeBundle(t, essential...), fakeBundle(t, "etcd")
	t.Chdir(assets)
	t.Setenv("KUBEBUILDER_ASSETS", ".")
	t.Setenv("TEST_ASSET_ETCD", filepath.Join(other, "etcd"))

	found, err := findBinaries(t.Context(), false)
	require.NoError(t, err)
	assert.Equal(t, binaries{
		etcd: filepath.Join(other, "etcd"), apiServer: filepath.Join(assets, "kube-apiserver"), kubectl: filepath.Join(assets, "kubectl"),
	}, found)

	_, err = Start(t.Context(), Options{ControllerManager: true})
	assert.ErrorIs(t, err, ErrNoControllerManager)

	t.Setenv("KUBEBUILDER_ASSETS", other)
	_, err = findBinaries(t.Context(), false)
	assert.ErrorContains(t, err, "point KUBEBUILDER_ASSETS at")

	t.Setenv("TEST_ASSET_ETCD", filepath.Join(other, "missing"))
	_, err = findBinaries(t.Context(), false)
	assert.ErrorContains(t, err, "correct TEST_ASSET_ETCD")
	assert.NoFileExists(t, calls)
}

func TestCallersStartingAtOnceInstallOnce(t *testing.T) {
	releases := newRelease(t, essential...)
	m := isolate(t, releases)
	calls := m.withMicromamba(t, "sleep 0.3")

	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			found, err := findBinaries(t.Context(), true)
			assert.NoError(t, err)
			assert.Equal(t, filepath.Join(sources[0].prefix(m.cache), "bin", "etcd"), found.etcd)
		})
	}
	callers.Wait()

	lines, err := os.ReadFile(calls)
	require.NoError(t, err)
	assert.Equal(t, 1, strings.Count(string(lines), "\n"))
	assert.Contains(t, string(lines), "--override-channels --channel conda-forge kubernetes-server=1.")
	assert.Zero(t, releases.downloads.Load())
	m.assertCacheHolds(t, sources[0])
}

func TestTheDownloadIsTheLastResort(t *testing.T) {
	for _, name := range []string{"no micromamba", "micromamba fails"} {
		t.Run(name, func(t *testing.T) {
			releases := newRelease(t, essential...)
			m := isolate(t, releases)
			if name == "micromamba fails" {
				m.withMicromamba(t, "exit 1")
			}

			found, err := findBinaries(t.Context(), false)
			require.NoError(t, err)
			content, err := os.ReadFile(found.apiServer)
			require.NoError(t, err)
			assert.Equal(t, "kube-apiserver", string(content))
			m.assertCacheHolds(t, sources[1])

			_, err = findBinaries(t.Context(), true)
			assert.ErrorIs(t, err, ErrNoControllerManager)
			assert.EqualValues(t, 1, releases.downloads.Load(), "the cache comes before any source")

			require.NoError(t, os.Remove(found.kubectl))
			_, err = findBinaries(t.Context(), false)
			require.NoError(t, err)
			assert.FileExists(t, found.kubectl, "a damaged bundle is replaced")
		})
	}
}

func TestACachedDownloadDoesNotHideTheControllerManager(t *testing.T) {
	m := isolate(t, newRelease(t, essential...))
	_, err := findBinaries(t.Context(), true)
	require.ErrorIs(t, err, ErrNoControllerManager)
	require.ErrorContains(t, err, "put micromamba on PATH")
	calls := m.withMicromamba(t, "")

	_, err = findBinaries(t.Context(), false)
	require.NoError(t, err)
	t.Setenv("TEST_ASSET_KUBE_CONTROLLER_MANAGER", filepath.Join(fakeBundle(t, controllerManager), controllerManager))
	_, err = findBinaries(t.Context(), true)
	require.NoError(t, err)
	require.NoFileExists(t, calls, "the cached bundle was enough so far")

	t.Setenv("TEST_ASSET_KUBE_CONTROLLER_MANAGER", "")
	found, err := findBinaries(t.Context(), true)
	require.NoError(t, err)
	assert.Equal(t, filepath.Join(sources[0].prefix(m.cache), "bin", controllerManager), found.controllerManager)
	assert.Equal(t, filepath.Dir(found.controllerManager), filepath.Dir(found.apiServer))
}

func TestOnARMCondaIsNeitherTriedNorAdvised(t *testing.T) {
	for system, advice := range map[string]string{
		"darwin": "go build ./cmd/kube-controller-manager",
		"linux":  "/bin/linux/arm64/kube-controller-manager",
	} {
		t.Run(system, func(t *testing.T) {
			m := isolate(t, newRelease(t, essential...))
			thisPlatform = platform{os: system, arch: "arm64"}
			calls := m.withMicromamba(t, "")

			_, err := findBinaries(t.Context(), true)
			require.ErrorIs(t, err, ErrNoControllerManager)
			assert.ErrorContains(t, err, advice)
			assert.NotContains(t, err.Error(), "micromamba")
			assert.NotContains(t, noBinaries(assert.AnError).Error(), "micromamba")
			assert.NoFileExists(t, calls)
		})
	}
}

func TestABadDownloadIsNotCachedAndSaysWhatToInstall(t *testing.T) {
	cut := newRelease(t, essential...)
	cut.archive = cut.archive[:len(cut.archive)/2]
	for want, releases := range map[string]http.Handler{
		"404 Not Found":               http.NotFoundHandler(),
		"does not match its checksum": cut,
		"kubectl":                     newRelease(t, "etcd", "kube-apiserver"),
		"has no envtest-v":            http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}),
	} {
		t.Run(want, func(t *testing.T) {
			m := isolate(t, releases)
			_, err := Start(t.Context(), Options{})
			assert.Regexp(t, "set KUBEBUILDER_ASSETS .* `micromamba create .*\nconda-forge: micromamba is not on PATH\nenvtest: .*"+want, err)
			m.assertCacheHolds(t)
		})
	}
}

func TestAnInterruptedInstallIsNotCached(t *testing.T) {
	releases := newRelease(t, essential...)
	m := isolate(t, releases)
	calls := m.withMicromamba(t, "sleep 3600")

	_, err := findBinaries(untilExists(t, calls), false)

	require.ErrorIs(t, err, context.Canceled)
	assert.Zero(t, releases.downloads.Load())
	m.assertCacheHolds(t)
}
