package readiness

import "strings"

// State is condition.State, which this package cannot import. The values are the same.
type State int

// The states of a [Verdict].
const (
	Unknown State = iota
	Pending
	Met
	Failed
)

// Verdict is condition.Verdict.
type Verdict struct {
	State           State
	Reason, Message string
}

// Explain joins the parts that are not empty, most general first.
func Explain(parts ...string) string {
	size := 0
	for _, part := range parts {
		size += len(part) + len(": ")
	}
	var b strings.Builder
	b.Grow(size)
	for _, part := range parts {
		if part == "" {
			continue
		}
		if b.Len() > 0 {
			b.WriteString(": ")
		}
		b.WriteString(part)
	}
	return b.String()
}

// Clip shortens an object's text for a message.
func Clip(text string) string {
	const limit = 200
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "..."
}
