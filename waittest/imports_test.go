package waittest_test

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheKitLinksNoAssertionLibraryAndNoControlPlane(t *testing.T) {
	t.Parallel()
	linked, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	require.NoError(t, err)
	assert.Contains(t, string(linked), "kubewait/waitfor\n")
	assert.NotRegexp(t, `gomega|ginkgo|testify|testbed|envtest|cel-go`, string(linked))
}
