package main

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubewait/kubewait/examples/internal/demo"
	"github.com/kubewait/kubewait/test/envtest"
)

func run(t *testing.T, example demo.Example) string {
	if testing.Short() {
		t.Skip("this test needs a control plane")
	}
	t.Parallel()
	var out strings.Builder
	err := example.Run(t.Context(), &out, "")
	if errors.Is(err, envtest.ErrNoControllerManager) && os.Getenv("CI") != "true" {
		t.Skipf("this test needs the real workload controllers: %v", err)
	}
	require.NoError(t, err, &out)
	t.Log(&out)
	return out.String()
}

func TestPlansTheTakeover(t *testing.T) {
	planning := database
	planning.Play = database.Plan
	asItIs, withNewImage, _ := strings.Cut(run(t, planning), "a new image")

	const reference = `metadata.ownerReferences\S+\n` // Objects before the backup lose theirs.
	assert.Regexp(t, `Members +TakeOver +StatefulSet demo/orders-a +- +metadata.annotations.\S+spec-hash, `+reference, asItIs)
	assert.Regexp(t, `Password +TakeOver +Secret demo/orders-password +- +`+reference, asItIs)
	assert.Regexp(t, `Bootstrap +Run`, asItIs)
	assert.NotRegexp(t, ` yes |Create|Delete|Replace|Unknown`, asItIs)
	assert.Regexp(t, `Members +TakeOver +StatefulSet demo/orders-a +yes .*containers\[name=store\].image`, withNewImage)
}

func TestRunsUnderItsGeneratedRole(t *testing.T) {
	out := run(t, database)

	// Each kind has a watch of its own, so only the lines of one kind have a fixed order.
	for _, lines := range [][]string{
		{`form a cluster`, `Ready +True`, `Suspending`, `Ready +False +Paused`, `Resuming`, `all members have caught up`, `Ready +True`, `The Database is gone`},
		{`Pod/orders-a-0 +deleted`, `Pod/orders-b-0 +deleted`, `Pod/orders-c-0 +deleted`, `Pod/orders-backup-\S+ +created`},
		{`data-orders-a-0 +holds 2Gi`, `data-orders-a-0 +deleted`},
	} {
		assert.Regexp(t, strings.Join(lines, `(?s:.*)`), out)
	}
}
