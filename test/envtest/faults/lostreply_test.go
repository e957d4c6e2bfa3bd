package faults

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/waitfor"
)

// A write of Waiting is stored, but its reply is lost. The retry reads the owner from before that
// write and a subject that is ready again, so it finds nothing to write.
func TestLostReplyIsPutRightWhenTheOwnerCacheCatchesUp(t *testing.T) {
	t.Parallel()
	const afterFallbackTimer = 11 * time.Second
	w, name := newWorld(t, setup{specOnly: true}), awaitObject.name
	w.waitThenMeet(awaitObject)
	w.awaitSilence(time.Second)
	catchUp := w.api.HoldWatches(testbed.Match{Resource: "owners"})
	readyAgain := make(chan struct{})
	w.api.Intercept(statusWrites, testbed.Times(1, func(ctx context.Context, r testbed.Request, send testbed.Send) (*http.Response, error) {
		response, err := testbed.LoseReply()(ctx, r, send)
		select {
		case <-readyAgain:
		case <-ctx.Done():
		}
		return response, err
	}))

	w.setReady(name, false)
	w.awaitReason(name, waitfor.ReasonWaiting)
	w.setReady(name, true)
	close(readyAgain)
	w.awaitSilence(afterFallbackTimer)
	catchUp()
	w.awaitEnds()
}
