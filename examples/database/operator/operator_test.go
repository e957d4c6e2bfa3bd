package operator_test

import (
	"flag"
	"go/build"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubewait/kubewait/examples/database/operator"
	"github.com/kubewait/kubewait/examples/database/scenario"
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so run more at once than there are cores. A -parallel flag wins.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	m.Run()
}

func TestOperator(t *testing.T) {
	server := scenario.StartCluster(t, "../config")
	t.Run("whole life, lagging at each write", func(t *testing.T) {
		t.Parallel()
		scenario.RunLagging(t, server, operator.Setup)
	})
	scenario.Run(t, server, operator.Setup)
}

func TestTheScenarioUsesOnlyPublicPackages(t *testing.T) {
	pkg, err := build.ImportDir("../scenario", 0)
	require.NoError(t, err)
	assert.Contains(t, pkg.Imports, "github.com/kubewait/kubewait/waittest")
	for _, imported := range pkg.Imports {
		assert.NotContains(t, imported, "/internal/")
	}
}
