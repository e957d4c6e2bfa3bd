package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRunsUnderItsGeneratedRoleAndSparesCalls(t *testing.T) {
	if testing.Short() {
		t.Skip("this test needs a control plane")
	}
	t.Parallel()
	var out strings.Builder
	require.NoError(t, example.Run(t.Context(), &out, ""), &out)
	t.Log(&out)

	_, afterBucket, _ := strings.Cut(out.String(), "Waiting for the database")
	whileAlive, deletion, _ := strings.Cut(afterBucket, "Deleting the Shop")
	assert.Equal(t, 2, strings.Count(whileAlive, " 0 to buckets, 0 to the CDN"), "for the wait, and for the edit")
	assert.Contains(t, whileAlive, "Databases in the cloud: 1.")
	assert.Contains(t, deletion, "Databases in the cloud: 0.")
}
