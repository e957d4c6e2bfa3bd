package main

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubewait/kubewait/test/envtest"
)

func TestRunsUnderItsGeneratedRole(t *testing.T) {
	if testing.Short() {
		t.Skip("this test needs a control plane")
	}
	var out strings.Builder
	err := database.Run(t.Context(), &out, "")
	if errors.Is(err, envtest.ErrNoControllerManager) && os.Getenv("CI") != "true" {
		t.Skipf("this test needs the real workload controllers: %v", err)
	}
	require.NoError(t, err, &out)
	t.Log(&out)

	// Each kind has a watch of its own, so only the lines of one kind have a fixed order.
	for _, lines := range [][]string{
		{`form a cluster`, `Ready +True`, `Suspending`, `Ready +False +Paused`, `Resuming`, `all members have caught up`, `Ready +True`, `The Database is gone`},
		{`Pod/orders-a-0 +deleted`, `Pod/orders-b-0 +deleted`, `Pod/orders-c-0 +deleted`, `Pod/orders-backup-\S+ +created`},
		{`data-orders-a-0 +holds 2Gi`, `data-orders-a-0 +deleted`},
	} {
		assert.Regexp(t, strings.Join(lines, `(?s:.*)`), out.String())
	}
}
