package fleet

import (
	"testing"
	"time"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/waitfor"
)

func TestRequestsGrowLinearly(t *testing.T) {
	t.Parallel()
	smaller := testbed.Sized(5, 20)
	for _, size := range []int{smaller, 5 * smaller} {
		f := newFleet(t, size)
		o := f.start()
		f.awaitReasons(map[string]int{waitfor.ReasonMet: size})
		o.Requests.AssertAtMost(t, 0, leaseWrites)

		o.Requests.Reset()
		began := time.Now()
		f.release("v2")
		f.awaitRevision("v2", size)
		f.assertPaced(size, false)
		o.Stop()
		cooldowns := int(time.Since(began) / cooldown)

		all, statusWrites := testbed.Match{}, testbed.Match{Subresource: "status"}
		each := func(m testbed.Match) float64 { return float64(o.Requests.Count(m)) / float64(size) }
		t.Logf("%d owners, requests for each: "+
			"%.1f in all, %.1f Lease reads, %.1f Lease writes, %.1f status writes, %.1f Events",
			size, each(all), each(testbed.Match{Verb: "get", Resource: "leases"}), each(leaseWrites),
			each(statusWrites), each(testbed.Match{Resource: "events"}))
		o.Requests.AssertAtMost(t, 2*size, leaseWrites)
		o.Requests.AssertAtMost(t, 4*size, statusWrites)
		o.Requests.AssertAtMost(t, 0, testbed.Match{Verb: "list", Resource: "leases"})
		o.Requests.AssertAtMost(t, 0, testbed.Match{Verb: "watch", Resource: "leases"})
		// The head of the queue reads the Lease and its holder in each cooldown, of which a slow machine has more.
		o.Requests.AssertAtMost(t, 12*size+2*cooldowns, all)
	}
}

func TestLostRepliesCostNoWrite(t *testing.T) {
	t.Parallel()
	const size = 3
	f := newFleet(t, size)
	o := f.start()
	o.Requests.Intercept(leaseWrites, testbed.LoseReply())
	f.release("v2")
	f.awaitRevision("v2", size)
	f.awaitRelease()
	o.Requests.AssertAtMost(t, 2*size, leaseWrites)
}
