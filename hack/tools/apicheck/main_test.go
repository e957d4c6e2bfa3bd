package main

import (
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const released = `type Condition interface{ String() string }
type Wait struct{ Name string }
func Func[T Condition](f func(T)) Condition { return nil }
`

// release makes the working directory a module with a baseline.
func release(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("go.mod", []byte("module example.test/m\ngo 1.26\n"), 0o600))
	writePackage(t, "a/lib", released)
	writePackage(t, "b/lib", "")
	require.NoError(t, run("api", true, []string{"./..."}))
}

func writePackage(t *testing.T, dir, source string) {
	require.NoError(t, os.MkdirAll(dir, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "declarations.go"), []byte("package lib\n"+source), 0o600))
}

func TestOnlyIncompatibleChangesFail(t *testing.T) {
	for name, tt := range map[string]struct {
		from, to string
		fails    bool
	}{
		"nothing changed":         {},
		"field added":             {"Name string", "Name, Key string", false},
		"function renamed":        {"func Func", "func Of", true},
		"field retyped":           {"Name string", "Name int", true},
		"interface method added":  {"String() string", "String() string; Valid() bool", true},
		"generic parameter added": {"f func(T)", "name string, f func(T)", true},
	} {
		t.Run(name, func(t *testing.T) {
			release(t)
			writePackage(t, "a/lib", strings.Replace(released, tt.from, tt.to, 1))
			if err := run("api", false, []string{"./..."}); tt.fails {
				assert.ErrorContains(t, err, "incompatible changes: 1")
			} else {
				assert.NoError(t, err)
			}
		})
	}
}

func TestADependencysAliasIsNoChange(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("go.mod",
		[]byte("module example.test/m\ngo 1.26\nrequire example.test/dep v0.0.0\nreplace example.test/dep => ./dep\n"), 0o600))
	const definition = "type Object interface{ Name() string }\n"
	const generic = "import dep \"example.test/dep\"\ntype Step[O dep.Object] struct{}\n"
	const method = "func (Step[O]) After(dep.Object) {}\n"
	writePackage(t, "dep/inner", definition)
	writePackage(t, "dep", "import inner \"example.test/dep/inner\"\ntype Object = inner.Object\n")
	require.NoError(t, os.WriteFile("dep/go.mod", []byte("module example.test/dep\ngo 1.26\n"), 0o600))
	writePackage(t, "lib", generic+method)
	require.NoError(t, run("api", true, []string{"./lib"}))

	writePackage(t, "dep", definition)
	assert.NoError(t, run("api", false, []string{"./lib"}))
	writePackage(t, "lib", generic)
	assert.ErrorContains(t, run("api", false, []string{"./lib"}), "incompatible changes: 1", "a removed method is still found")
}

func TestARemovedPackageOrAMissingBaselineFails(t *testing.T) {
	release(t)
	assert.ErrorContains(t, run("api", false, []string{"./a/..."}), "incompatible changes: 1")
	assert.ErrorContains(t, run("elsewhere", false, []string{"./..."}), "--update")
}

func TestTheBaselineNamesNoFiles(t *testing.T) {
	release(t)
	file, err := os.Open("api/a.lib" + extension)
	require.NoError(t, err)
	defer file.Close()
	zipped, err := gzip.NewReader(file)
	require.NoError(t, err)
	data, err := io.ReadAll(zipped)
	require.NoError(t, err)
	assert.Contains(t, string(data), "Condition")
	assert.NotContains(t, string(data), "declarations.go")
}
