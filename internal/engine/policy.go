package engine

import (
	"fmt"
	"time"

	"github.com/kubewait/kubewait/internal/decide"
)

// Policy is waitfor.Policy. The zero value is Fail.
type Policy struct {
	kind  decide.PolicyKind
	after time.Duration
}

// NewPolicy returns the policy of a kind. Only RequeueAfter has a delay.
func NewPolicy(kind decide.PolicyKind, after time.Duration) Policy { return Policy{kind, after} }

func (p Policy) validate() error {
	if p.kind == decide.RequeueAfter && p.after <= 0 {
		return fmt.Errorf("the RequeueAfter policy's delay is %v: pass a positive one, or use GiveUp", p.after)
	}
	return nil
}
