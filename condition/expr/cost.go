package expr

import (
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

// bytesPerUnit is CEL's own rate for going through text.
const bytesPerUnit = 10

// textCost charges by size the calls that CEL would count as one unit, however
// much text they build. CEL sizes + only when it knows the operands' types, and it
// knows none of an object's fields. cel-go v0.26 does not size the string extensions.
type textCost struct{}

func (textCost) CallCost(function, _ string, args []ref.Val, result ref.Val) *uint64 {
	switch function {
	case operators.Add:
		if result.Type() == types.ListType { // lists are joined without a copy
			return nil
		}
		return new(1 + sizeOf(result)/bytesPerUnit)
	case "charAt", "format", "indexOf", "join", "lastIndexOf", "lowerAscii", "replace", "reverse", "split", "substring", "trim", "upperAscii":
		size := sizeOf(result)
		for _, arg := range args {
			size += sizeOf(arg)
		}
		return new(1 + size/bytesPerUnit)
	}
	return nil
}

// sizeOf returns the length of a text, list or map, and 0 for any other value.
func sizeOf(value ref.Val) uint64 {
	sized, ok := value.(traits.Sizer)
	if !ok {
		return 0
	}
	size, _ := sized.Size().(types.Int)
	return uint64(max(size, 0))
}
