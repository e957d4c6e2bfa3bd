package testbed_test

import (
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/test/envtest"
)

func TestMain(m *testing.M) { testbed.Main(m, envtest.Options{ControllerManager: true}) }

// failingTest keeps its failure from the test that it runs in.
type failingTest struct {
	testing.TB
	hasFailed bool
}

func (f *failingTest) Errorf(string, ...any) { f.hasFailed = true }

func (f *failingTest) FailNow() { runtime.Goexit() }

func TestNoCheckOutlastsEventually(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inner := &failingTest{TB: t}
		var hasCheckEnded atomic.Bool
		ended := make(chan struct{})
		go func() {
			defer close(ended)
			testbed.Eventually(inner, func(*assert.CollectT) {
				time.Sleep(testbed.Patience + time.Second)
				hasCheckEnded.Store(true)
			})
		}()
		<-ended
		assert.True(t, inner.hasFailed)
		assert.True(t, hasCheckEnded.Load())
	})
}
