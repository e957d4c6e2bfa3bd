package histories

import (
	"context"
	"flag"
	"fmt"
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/test/envtest"
)

var (
	onlySeed  = flag.Uint64("seed", 0, "play only the history of this seed")
	shrinkFor = flag.Duration("shrink", time.Minute, "how long to spend on cutting a failing history down")
)

const (
	quickSeeds = 4
	longSeeds  = 300
	// A history spends most of its time waiting, so more of them run at once than there are cores.
	historiesAtOnce = 6
)

func TestMain(m *testing.M) { testbed.Main(m, envtest.Options{ControllerManager: true}) }

func TestHistories(t *testing.T) {
	testbed.RequireWorkloads(t)
	createWebhooksStorageClass(t)
	first, last := uint64(1), testbed.Sized[uint64](quickSeeds, longSeeds)
	if *onlySeed != 0 {
		first, last = *onlySeed, *onlySeed
	}
	var group errgroup.Group
	group.SetLimit(historiesAtOnce)
	for seed := first; seed <= last; seed++ {
		group.Go(func() error {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { testSeed(t, seed) })
			return nil
		})
	}
	require.NoError(t, group.Wait())
}

func testSeed(t *testing.T, seed uint64) {
	h := draw(seed)
	if *onlySeed != 0 {
		t.Logf("the history:\n%s", h)
	}
	found := playTwice(t.Context(), h, testbed.Patience/2)
	if found == nil {
		return
	}
	ctx, cancel := context.WithTimeout(t.Context(), *shrinkFor)
	defer cancel()
	h, found = shrink(ctx, h, found, func(ctx context.Context, h history) *fault {
		return playTwice(ctx, h, testbed.Patience/10)
	})
	t.Errorf("%s\n\n%s\nReplay it with -seed %d.", found, h, seed)
	if *onlySeed != 0 {
		t.Logf("the operator's log:\n%s", found.log)
	}
}

// playTwice plays h with and without its restarts, and returns the first fault or nil. A run
// is stuck once it has gone for as long as patience with no change in the cluster.
func playTwice(ctx context.Context, h history, patience time.Duration) *fault {
	calm, restarted := newRun(h.withoutRestarts(), patience), newRun(h, patience)
	if reflect.DeepEqual(calm.history, h) {
		return calm.play(ctx)
	}
	var calmFault, restartedFault *fault
	var both sync.WaitGroup
	both.Go(func() { calmFault = calm.play(ctx) })
	both.Go(func() { restartedFault = restarted.play(ctx) })
	both.Wait()
	switch {
	case calmFault != nil:
		return calmFault
	case restartedFault != nil:
		return restartedFault
	}
	for event, with := range restarted.states {
		if without := calm.states[event]; with != without && with != "" && without != "" {
			return restarted.faultAt(event, restartsChangeNothing, fmt.Sprintf("with restarts:\n%s\nwithout:\n%s", with, without))
		}
	}
	return nil
}

// createWebhooksStorageClass makes a class that works like the default one.
func createWebhooksStorageClass(t *testing.T) {
	class := &storagev1.StorageClass{}
	require.NoError(t, testbed.Client().Get(t.Context(), client.ObjectKey{Name: desiredClass}, class))
	class.ObjectMeta = metav1.ObjectMeta{Name: webhooksClass}
	require.NoError(t, client.IgnoreAlreadyExists(testbed.Client().Create(t.Context(), class)))
}
