package faults

import (
	"net/http"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kubewait/kubewait/internal/testbed"
)

// Clients fall back from streaming lists without a word. This shows that a run
// with a current etcd has used them.
func TestCachesAreFilledByStreamingLists(t *testing.T) {
	if os.Getenv("KUBEWAIT_STREAMING_LISTS") != "1" {
		t.Skip("set KUBEWAIT_STREAMING_LISTS=1, and TEST_ASSET_ETCD to an etcd that can serve them")
	}
	t.Parallel()
	w := newWorld(t, setup{})
	w.syncSubjects()
	w.waitThenMeet(awaitObject)
	for _, resource := range []string{"owners", "configmaps"} {
		assert.Positive(t, w.api.Count(testbed.Match{Verb: "watch", Resource: resource, Code: http.StatusOK, Where: streamsList}), resource)
		// The waiter's test of its access lists one object.
		assert.Empty(t, w.api.List(testbed.Match{Verb: "list", Resource: resource, Where: func(r testbed.Request) bool {
			return r.Query.Get("limit") != "1"
		}}))
	}
}

func streamsList(r testbed.Request) bool { return r.Query.Get("sendInitialEvents") == "true" }
