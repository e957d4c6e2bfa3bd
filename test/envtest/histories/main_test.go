package histories

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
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
	onlySeeds      = flag.String("seed", "", "play only the histories of these seeds, such as 17 or 1-50,72")
	shrinkFor      = flag.Duration("shrink", time.Minute, "how long to spend on cutting a failing history down")
	omittedBuilder = flag.String("omit", "", "leave this builder out of the operator's code, so that histories fail")
)

const (
	// quickSeeds have the three endings between them, most of the builders, and no wait for discovery.
	quickSeeds = "37,41,65"
	longSeeds  = 300
	// A history spends most of its time waiting, so more of them run at once than there are cores.
	historiesAtOnce = 6
)

func TestMain(m *testing.M) {
	flag.Parse()
	if testing.Short() {
		os.Exit(m.Run())
	}
	testbed.Main(m, envtest.Options{ControllerManager: true})
}

func TestHistories(t *testing.T) {
	if testing.Short() {
		t.Skip("this test needs a control plane")
	}
	testbed.RequireWorkloads(t)
	createWebhooksStorageClass(t)
	seeds := parseSeeds(t, cmp.Or(*onlySeeds, testbed.Sized(quickSeeds, fmt.Sprint("1-", longSeeds))))
	if *omittedBuilder != "" {
		omitted := builder(*omittedBuilder)
		seeds = slices.DeleteFunc(seeds, func(seed uint64) bool { return !draw(seed).canOmit(omitted) })
		require.NotEmpty(t, seeds, "no history of these seeds has %s, and is valid without it", omitted)
	}
	var group errgroup.Group
	group.SetLimit(historiesAtOnce)
	for _, seed := range seeds {
		group.Go(func() error {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { testSeed(t, seed, len(seeds) == 1) })
			return nil
		})
	}
	require.NoError(t, group.Wait())
}

func parseSeeds(t *testing.T, text string) (seeds []uint64) {
	for part := range strings.SplitSeq(text, ",") {
		from, to, _ := strings.Cut(part, "-")
		first, firstErr := strconv.ParseUint(from, 10, 32)
		last, lastErr := strconv.ParseUint(cmp.Or(to, from), 10, 32)
		require.True(t, firstErr == nil && lastErr == nil && first <= last, "-seed takes seeds such as 17 or 1-50,72")
		for seed := first; seed <= last; seed++ {
			seeds = append(seeds, seed)
		}
	}
	return seeds
}

func testSeed(t *testing.T, seed uint64, isAlone bool) {
	h := draw(seed)
	if isAlone {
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
	if isAlone {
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
		without := calm.states[event]
		if with != without && with != "" && without != "" {
			found := restarted.place(broke(restartsChangeNothing, "with restarts:\n%s\nwithout:\n%s", with, without))
			found.event = event
			return found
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
