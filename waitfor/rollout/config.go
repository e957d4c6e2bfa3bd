package rollout

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Config describes a gate. Managers that share a Lease should share the rest.
type Config struct {
	// Lease names the Lease that records the turn. The gate creates it, in a
	// namespace that must exist. Use it for nothing else.
	Lease client.ObjectKey
	// Cooldown is the least time from the start of one turn to the start of the
	// next. Zero means one minute.
	Cooldown time.Duration
	// MaxHold is how long a turn lasts if its holder never calls Done. Zero
	// means five minutes.
	MaxHold time.Duration
}

func (c Config) validate() error {
	if problems := validation.IsDNS1123Label(c.Lease.Namespace); len(problems) > 0 {
		return fmt.Errorf("set Config.Lease.Namespace to a valid namespace, not %q: %s", c.Lease.Namespace,
			strings.Join(problems, "; "))
	}
	if problems := validation.IsDNS1123Subdomain(c.Lease.Name); len(problems) > 0 {
		return fmt.Errorf("set Config.Lease.Name to a valid name, not %q: %s", c.Lease.Name, strings.Join(problems, "; "))
	}
	if c.Cooldown < 0 {
		return fmt.Errorf("set Config.Cooldown to a positive duration, or zero for the default, not %s", c.Cooldown)
	}
	if c.MaxHold < 0 {
		return fmt.Errorf("set Config.MaxHold to a positive duration, or zero for the default, not %s", c.MaxHold)
	}
	return nil
}

func (c Config) withDefaults() Config {
	c.Cooldown = cmp.Or(c.Cooldown, time.Minute)
	c.MaxHold = cmp.Or(c.MaxHold, 5*time.Minute)
	return c
}

// pollInterval is how often the head of the queue reads a held Lease.
func (c Config) pollInterval() time.Duration {
	return min(max(c.Cooldown/4, 100*time.Millisecond), 5*time.Second)
}

// maxLateness is how late the head of the queue may be before it is skipped. It exceeds pollInterval, so
// within that time the head of every manager's queue has read the Lease.
func (c Config) maxLateness() time.Duration {
	return min(max(c.Cooldown, time.Second), 10*time.Second)
}
