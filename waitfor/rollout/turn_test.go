package rollout_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// The files in testdata are what released versions have stored: never edit them.
func golden(t *testing.T, name string) *coordinationv1.Lease {
	data, err := os.ReadFile("testdata/" + name + ".yaml")
	require.NoError(t, err)
	lease := &coordinationv1.Lease{}
	require.NoError(t, yaml.UnmarshalStrict(data, lease))
	return lease
}

func TestTheStoredFormat(t *testing.T) {
	inBubble(t, "is written", func(t *testing.T, c *cluster) {
		assertStored := func(name string) {
			got := c.lease()
			got.TypeMeta, got.ResourceVersion = metav1.TypeMeta{}, ""
			assert.Equal(t, golden(t, name), got)
		}
		o := c.operator()
		require.Equal(t, "a", o.ask("a", "v2"))
		assertStored("held")
		pass(time.Second)
		o.done("a")
		assertStored("released")
	})
	inBubble(t, "is written at a pause", func(t *testing.T, c *cluster) {
		o := c.operator()
		require.Equal(t, "a", o.ask("a", "v2"))
		o.pause("a")
		got := c.lease()
		got.TypeMeta, got.ResourceVersion = metav1.TypeMeta{}, ""
		assert.Equal(t, golden(t, "paused"), got)
	})
	inBubble(t, "is read after a pause", func(t *testing.T, c *cluster) {
		require.NoError(t, c.Create(t.Context(), golden(t, "paused")))
		assert.Equal(t, "a", c.operator().askFor(cooldown, "a"))
		assert.Equal(t, "shop/a", c.holder())
	})
	for name, wait := range map[string]time.Duration{"held": maxHold, "released": cooldown} {
		inBubble(t, "is read when "+name, func(t *testing.T, c *cluster) {
			lease := golden(t, name)
			lease.Annotations["kubewait/turn"] = strings.Replace(lease.Annotations["kubewait/turn"], "{", `{"added":[1],`, 1)
			require.NoError(t, c.Create(t.Context(), lease))
			pass(time.Second)

			o := c.operator()
			assert.Equal(t, "a", o.ask("a", "v2"))
			assert.Equal(t, "b", o.askFor(wait-time.Second, "b"))
		})
	}
	inBubble(t, "holds no revision in the clear and keeps others' metadata", func(t *testing.T, c *cluster) {
		require.NoError(t, c.Create(t.Context(), &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{
			Namespace: leaseKey.Namespace, Name: leaseKey.Name, Annotations: map[string]string{"team": "ops"},
		}}))
		require.Equal(t, "a", c.operator().ask("a", strings.Repeat("secret\xff", 1e5)))
		assert.NotContains(t, c.lease().String(), "secret")
		assert.Equal(t, "ops", c.lease().Annotations["team"])
	})
}

func TestAnOddLeaseNeitherOpensEarlyNorJams(t *testing.T) {
	future := new(metav1.NewMicroTime(time.Date(2999, 1, 1, 0, 0, 0, 0, time.UTC)))
	annotate := func(value string) func(*coordinationv1.Lease) {
		return func(l *coordinationv1.Lease) { l.Annotations["kubewait/turn"] = value }
	}
	tests := map[string]struct {
		edit func(*coordinationv1.Lease)
		wait time.Duration
	}{
		"blank":                       {func(l *coordinationv1.Lease) { l.Spec = coordinationv1.LeaseSpec{} }, 0},
		"holder cleared by hand":      {func(l *coordinationv1.Lease) { l.Spec.HolderIdentity = new("") }, cooldown},
		"foreign holder":              {func(l *coordinationv1.Lease) { l.Spec.HolderIdentity = new("pod_1") }, maxHold},
		"no start":                    {func(l *coordinationv1.Lease) { l.Spec.AcquireTime = nil }, maxHold},
		"held since the future":       {func(l *coordinationv1.Lease) { l.Spec.AcquireTime = future }, maxHold},
		"renewed in the future":       {func(l *coordinationv1.Lease) { l.Spec.RenewTime = future }, maxHold},
		"released in the future":      {func(l *coordinationv1.Lease) { l.Spec.AcquireTime, l.Spec.HolderIdentity = future, nil }, cooldown},
		"endless duration":            {func(l *coordinationv1.Lease) { l.Spec.LeaseDurationSeconds = new(int32(1 << 30)) }, maxHold},
		"no annotation":               {func(l *coordinationv1.Lease) { l.Annotations = nil }, maxHold},
		"annotation not JSON":         {annotate("{%s"), maxHold},
		"annotation of another shape": {annotate(`{"name":7}`), maxHold},
		"annotation without a kind":   {annotate(`{"namespace":"shop","name":"a"}`), maxHold},
	}
	for name, tt := range tests {
		inBubble(t, name, func(t *testing.T, c *cluster) {
			lease := golden(t, "held")
			tt.edit(lease)
			require.NoError(t, c.Create(t.Context(), lease))

			o := c.operator()
			assert.Equal(t, "b", o.askFor(tt.wait, "b"))
			o.done("b")
			assert.Equal(t, "c", o.askFor(cooldown, "c"), "the gate is back to normal")
		})
	}

	inBubble(t, "a Lease that something else renews is never taken", func(t *testing.T, c *cluster) {
		lease := golden(t, "held")
		lease.Annotations, lease.Spec.HolderIdentity = nil, new("leader_1")
		require.NoError(t, c.Create(t.Context(), lease))
		o := c.operator()
		for range 10 {
			pass(time.Minute)
			lease.Spec.RenewTime = new(metav1.NowMicro())
			require.NoError(t, c.Update(t.Context(), lease))
			assert.Empty(t, o.ask("b", "v2"))
		}
	})
}
