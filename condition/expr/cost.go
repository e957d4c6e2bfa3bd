package expr

import (
	"regexp"
	"regexp/syntax"
	"strconv"
	"strings"

	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

// A unit of cost is one call, or this much work on values.
const (
	builtPerUnit    = 10   // bytes of new text
	readPerUnit     = 100  // bytes that are read, or held in a list or map
	comparedPerUnit = 1000 // pairs of bytes in a search
	// itemBytes is what an item of a list or map counts for, beside its text.
	itemBytes = 10
)

// costFunc returns the most that an operation on these operands will cost. An operand may be of any type, or
// an error. The cost is a float so that it cannot overflow.
type costFunc func(operands []ref.Val) float64

// costOf returns the cost of calling a CEL function: one unit, plus its work on the operands.
func costOf(function string) costFunc {
	work := textRead
	switch function {
	case operators.Add:
		work = costOfAdding
	case operators.Equals, operators.NotEquals:
		work = costOfComparing
	case operators.In:
		work = costOfFinding
	case "unwrapOpt", "optional.unwrap":
		work = costOfHolding
	case "bytes", "string", "charAt", "lowerAscii", "reverse", "strings.quote", "substring", "trim", "upperAscii":
		work = textBuilt
	case "getDate", "getDayOfMonth", "getDayOfWeek", "getDayOfYear", "getFullYear", "getHours", "getMilliseconds",
		"getMinutes", "getMonth", "getSeconds":
		work = costOfTimeZone
	case "indexOf", "lastIndexOf":
		work = costOfSearching
	case "format":
		work = costOfFormatting
	case "join":
		work = costOfJoining
	case "matches":
		work = costOfMatching
	case "replace":
		work = costOfReplacing
	case "split":
		work = costOfSplitting
	}
	return func(operands []ref.Val) float64 { return 1 + work(operands) }
}

func textRead(operands []ref.Val) float64  { return lengthOf(operands...) / readPerUnit }
func textBuilt(operands []ref.Val) float64 { return lengthOf(operands...) / builtPerUnit }

// costOfHolding is the cost of putting values in a list or map. That copies nothing, but it is charged by
// their whole size, so that no value grows past what can be compared or printed.
func costOfHolding(operands []ref.Val) float64 { return sizeOf(operands...) / readPerUnit }

func costOfAdding(operands []ref.Val) float64 {
	switch {
	case isAccumulator(operands[0]):
		return 0 // The item was charged when it was put in brackets.
	case isCollection(operands[0]), isCollection(operands[1]):
		return costOfHolding(operands)
	}
	return textBuilt(operands)
}

func costOfComparing(operands []ref.Val) float64 {
	if isCollection(operands[0]) && isCollection(operands[1]) {
		return costOfHolding(operands)
	}
	return min(lengthOf(operands[0]), lengthOf(operands[1])) / readPerUnit
}

// costOfFinding is the cost of the in operator. A map is not searched, so only the key counts there.
func costOfFinding(operands []ref.Val) float64 {
	if operands[1].Type() == types.MapType {
		return costOfHolding(operands[:1])
	}
	return costOfHolding(operands)
}

// costOfTimeZone is the cost of a timestamp's getters, such as getHours. A named zone costs extra, because
// its file is read at each call. An offset such as "+01:00" has no file.
func costOfTimeZone(operands []ref.Val) float64 {
	const namedZoneCost = 30
	if len(operands) > 1 && !strings.Contains(textOf(operands[1]), ":") {
		return namedZoneCost + textRead(operands)
	}
	return textRead(operands)
}

func costOfSearching(operands []ref.Val) float64 {
	return textBuilt(operands) + lengthOf(operands[0])*lengthOf(operands[1])/comparedPerUnit
}

func costOfJoining(operands []ref.Val) float64 {
	var items types.Int
	if list, isList := operands[0].(traits.Lister); isList {
		items, _ = list.Size().(types.Int)
	}
	return (sizeOf(operands[0]) + float64(items)*lengthOf(operands[1:]...)) / builtPerUnit
}

func costOfReplacing(operands []ref.Val) float64 {
	return textBuilt(operands) + occurrences(operands, 3)*lengthOf(operands[2])/builtPerUnit
}

func costOfSplitting(operands []ref.Val) float64 {
	return textBuilt(operands) + occurrences(operands, 2)/builtPerUnit
}

// occurrences counts how often the second operand occurs in the first. If the call has a limit, as the
// operand at index limitAt, the count is capped by it.
func occurrences(operands []ref.Val, limitAt int) float64 {
	count := float64(strings.Count(textOf(operands[0]), textOf(operands[1])))
	if limitAt < len(operands) {
		if limit, isInt := operands[limitAt].(types.Int); isInt && limit >= 0 {
			return min(count, float64(limit))
		}
	}
	return count
}

var precision = regexp.MustCompile(`%\.(\d+)`)

// costOfFormatting is the cost of format. A precision, as in %.9f, counts for the digits that it asks for.
func costOfFormatting(operands []ref.Val) float64 {
	size := sizeOf(operands...)
	for _, match := range precision.FindAllStringSubmatch(textOf(operands[0]), -1) {
		digits, _ := strconv.ParseFloat(match[1], 64) // Too long a number gives infinity.
		size += digits
	}
	return size / builtPerUnit
}

// wideRange finds the end of a character range that goes beyond ASCII. Such a range is slow to parse where
// case is ignored, because the parser goes through every character of it.
var wideRange = regexp.MustCompile(`-(\\x\{|[^\x00-\x7f])`)

// costOfMatching is the cost of matching a regular expression. It starts from CEL's own rate, a unit for four
// bytes of pattern on ten of text, and adds what that misses: a short pattern can be slow to parse, and can
// repeat itself.
func costOfMatching(operands []ref.Val) float64 {
	const wideRangeCost, stepsPerPatternByte = 1000, 10
	pattern := textOf(operands[1])
	parsing := float64(len(pattern))
	if strings.Contains(pattern, "(?") {
		parsing += wideRangeCost * float64(len(wideRange.FindAllStringIndex(pattern, costLimit/wideRangeCost)))
	}
	if parsing >= costLimit {
		return parsing
	}
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return parsing
	}
	steps := stepsOf(parsed)
	width := max(float64(len(pattern)), steps/stepsPerPatternByte)
	return parsing - float64(len(pattern)) + (steps+width*(1+lengthOf(operands[0])/builtPerUnit))/4
}

// stepsOf estimates the length of a compiled pattern.
func stepsOf(pattern *syntax.Regexp) float64 {
	steps := 1 + float64(len(pattern.Rune))/2
	for _, part := range pattern.Sub {
		steps += stepsOf(part)
	}
	return steps * float64(max(1, pattern.Min, pattern.Max))
}

func textOf(value ref.Val) string {
	text, _ := value.(types.String)
	return string(text)
}

// lengthOf returns the bytes in those of the values that are text.
func lengthOf(values ...ref.Val) (length float64) {
	for _, value := range values {
		raw, _ := value.(types.Bytes)
		length += float64(len(raw) + len(textOf(value)))
	}
	return length
}

// isCollection reports whether a value holds others.
func isCollection(value ref.Val) bool {
	return value.Type() == types.ListType || value.Type() == types.MapType || value.Type() == types.OptionalType
}

// sizeOf returns the bytes in the values, at any depth.
func sizeOf(values ...ref.Val) (size float64) {
	for _, value := range values {
		switch value := value.(type) {
		case *types.Optional:
			if value.HasValue() {
				size += sizeOf(value.GetValue())
			}
		case traits.Mapper:
			for keys := value.Iterator(); keys.HasNext() == types.True; {
				key := keys.Next()
				member, _ := value.Find(key)
				size += itemBytes + sizeOf(key, member)
			}
		case traits.Lister:
			for items := value.Iterator(); items.HasNext() == types.True; {
				size += itemBytes + sizeOf(items.Next())
			}
		default:
			size += lengthOf(value)
		}
	}
	return size
}
