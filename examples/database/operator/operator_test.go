package operator_test

import (
	"go/build"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubewait/kubewait/examples/database/operator"
	"github.com/kubewait/kubewait/examples/database/scenario"
)

func TestOperator(t *testing.T) {
	scenario.Run(t, scenario.StartCluster(t, "../config"), operator.Setup)
}

func TestTheScenarioUsesOnlyPublicPackages(t *testing.T) {
	pkg, err := build.ImportDir("../scenario", 0)
	require.NoError(t, err)
	assert.Contains(t, pkg.Imports, "github.com/kubewait/kubewait/waittest")
	for _, imported := range pkg.Imports {
		assert.NotContains(t, imported, "/internal/")
	}
}
