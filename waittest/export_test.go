package waittest

import "time"

// SetTimeout lets a test fail quickly, though its operator had a long time to start.
func (o *Operator) SetTimeout(d time.Duration) { o.config.Timeout = d }
