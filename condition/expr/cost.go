package expr

import (
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

// concatenationCost charges + by the size of its result. CEL does so only when
// it knows the operands' types, and it knows none of an object's fields.
type concatenationCost struct{}

func (concatenationCost) CallCost(function, _ string, _ []ref.Val, result ref.Val) *uint64 {
	sized, ok := result.(traits.Sizer)
	if function != operators.Add || !ok || result.Type() == types.ListType { // lists are joined without a copy
		return nil
	}
	size, _ := sized.Size().(types.Int)
	return new(1 + uint64(size)/10)
}
