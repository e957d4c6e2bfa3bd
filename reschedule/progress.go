package reschedule

import (
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewait/kubewait/internal/text"
)

const timeLayout = "2006-01-02T15:04:05.000Z07:00"

// Progress is the state of a wait. It is stored as a suffix of the wait's
// condition message, with only the fields in use:
//
//	1 of 3 replicas ready [since=2026-01-02T15:04:05.000Z attempt=3 next=2026-01-02T15:04:13.000Z]
//
// Times are kept to the millisecond. Later releases may add fields.
type Progress struct {
	// Since is when the wait began. Its deadline counts from here.
	Since time.Time
	// Next is when the next attempt is due, or zero if none is scheduled.
	Next time.Time
	// Attempt counts the checks made so far. Await counts none.
	Attempt int
	// KeyHash is a hash of the wait's Key, or empty if the wait follows its
	// owner's generation. It holds only letters and digits.
	KeyHash string
	// Released is set once the Proceed policy has let the owner carry on.
	Released bool
}

// ProgressOf reads the Progress stored in c. It reports false if the message
// has no suffix or a garbled one. Unknown keys are ignored.
func ProgressOf(c metav1.Condition) (Progress, bool) {
	_, suffix, _ := split(c.Message)
	return parse(suffix)
}

// TextOf returns c's message without its suffix.
func TextOf(c metav1.Condition) string {
	if body, suffix, found := split(c.Message); found {
		if _, ok := parse(suffix); ok || suffix == "" {
			return body
		}
	}
	return c.Message
}

// Message returns the condition message that stores p after the given text.
// The text is made valid UTF-8 and cut so that the API server accepts the
// whole. A Progress with no Since adds nothing, unless the text itself could be
// taken for a suffix: then an empty suffix follows it.
func (p Progress) Message(body string) string {
	suffix := p.suffix()
	if suffix != "" {
		return text.Clip(body, text.MaxMessage-len(suffix)) + suffix
	}
	const empty = " []"
	body = text.Clip(body, text.MaxMessage-len(empty))
	if TextOf(metav1.Condition{Message: body}) != body {
		return body + empty
	}
	return body
}

func (p Progress) suffix() string {
	if p.Since.IsZero() {
		return ""
	}
	s := " [since=" + p.Since.UTC().Format(timeLayout)
	if p.Attempt > 0 {
		s += " attempt=" + strconv.Itoa(p.Attempt)
	}
	if !p.Next.IsZero() {
		s += " next=" + p.Next.UTC().Format(timeLayout)
	}
	if p.KeyHash != "" {
		s += " key=" + p.KeyHash
	}
	if p.Released {
		s += " released=true"
	}
	return s + "]"
}

// split cuts message at the bracketed group that ends it.
func split(message string) (body, suffix string, found bool) {
	if !strings.HasSuffix(message, "]") {
		return message, "", false
	}
	open := strings.LastIndexByte(message, '[')
	if open < 0 || open > 0 && message[open-1] != ' ' {
		return message, "", false
	}
	return message[:max(open-1, 0)], message[open+1 : len(message)-1], true
}

func parse(suffix string) (Progress, bool) {
	var p Progress
	for field := range strings.FieldsSeq(suffix) {
		key, value, ok := strings.Cut(field, "=")
		var err error
		switch key {
		case "since":
			p.Since, err = time.Parse(time.RFC3339, value)
		case "next":
			p.Next, err = time.Parse(time.RFC3339, value)
		case "attempt":
			p.Attempt, err = strconv.Atoi(value)
		case "key":
			p.KeyHash = value
		case "released":
			p.Released, err = strconv.ParseBool(value)
		}
		if !ok || err != nil {
			return Progress{}, false
		}
	}
	if p.Since.IsZero() || p.Attempt < 0 {
		return Progress{}, false
	}
	return p, true
}
