// Package suffix reads and writes the bracketed group that ends the message of a
// wait's condition, and holds its state. docs/formats.md describes each field.
package suffix

import (
	"strconv"
	"strings"
	"time"

	"github.com/kubewait/kubewait/internal/text"
)

const timeLayout = "2006-01-02T15:04:05.000Z07:00"

// Fields is the content of a suffix. With no Since, there is no suffix.
type Fields struct {
	// Since is when the wait began.
	Since time.Time
	// Attempt counts the checks of a paced wait, and Next is when another is due.
	Attempt int
	Next    time.Time
	// KeyHash stands for the wait's Key.
	KeyHash string
	// Released is set once the Proceed policy has let the owner carry on.
	Released bool

	// Generation is the owner's. A CRD may have no observedGeneration to hold it.
	Generation int64
	// NotBefore is the earliest next check that RetryAfter allows.
	NotBefore time.Time
	// Once is set on a wait with Once that has been met.
	Once bool
	// MetSince is when the subject of a wait with StableFor was first seen met, and
	// MetBy has a hash of each thing that then made it so, joined by dots.
	MetSince time.Time
	MetBy    string
	// PausedAt is when the owner was paused, ReasonBefore is the wait's reason until
	// then, and SpecHash stands for the spec of an owner whose spec paused it.
	PausedAt     time.Time
	ReasonBefore string
	SpecHash     string

	// From is the wait's own Since. Since began there, and pauses have moved it on.
	From time.Time
	// Verdict has the state and the reason of the last check, while checks may be skipped.
	Verdict string
	// ThrottledSince is when the checks of a wait that stays met began to be throttled.
	ThrottledSince time.Time
}

// field is one key of the suffix. format gives "" for a value that is left out.
type field struct {
	key    string
	format func(*Fields) string
	parse  func(*Fields, string) error
}

// keys has the fields of the suffix in their stored order. Add to its end, and never rename one.
var keys = []field{
	timeField("since", func(f *Fields) *time.Time { return &f.Since }),
	countField("attempt", func(f *Fields) *int { return &f.Attempt }),
	timeField("next", func(f *Fields) *time.Time { return &f.Next }),
	wordField("key", func(f *Fields) *string { return &f.KeyHash }),
	flagField("released", func(f *Fields) *bool { return &f.Released }),
	countField("generation", func(f *Fields) *int64 { return &f.Generation }),
	timeField("notBefore", func(f *Fields) *time.Time { return &f.NotBefore }),
	flagField("once", func(f *Fields) *bool { return &f.Once }),
	timeField("metSince", func(f *Fields) *time.Time { return &f.MetSince }),
	wordField("metBy", func(f *Fields) *string { return &f.MetBy }),
	timeField("paused", func(f *Fields) *time.Time { return &f.PausedAt }),
	wordField("was", func(f *Fields) *string { return &f.ReasonBefore }),
	wordField("spec", func(f *Fields) *string { return &f.SpecHash }),
	timeField("from", func(f *Fields) *time.Time { return &f.From }),
	wordField("verdict", func(f *Fields) *string { return &f.Verdict }),
	timeField("throttled", func(f *Fields) *time.Time { return &f.ThrottledSince }),
}

// Split returns the text of a message and its suffix. A garbled suffix counts as
// text, and unknown keys are ignored.
func Split(message string) (body string, fields Fields) {
	if !strings.HasSuffix(message, "]") {
		return message, Fields{}
	}
	open := strings.LastIndexByte(message, '[')
	if open < 0 || open > 0 && message[open-1] != ' ' {
		return message, Fields{}
	}
	group := message[open+1 : len(message)-1]
	fields, ok := parse(group)
	if !ok && group != "" {
		return message, Fields{}
	}
	return message[:max(open-1, 0)], fields
}

// parse reads the key=value pairs between the brackets, and reports whether they are a valid suffix.
func parse(group string) (Fields, bool) {
	var fields Fields
	for pair := range strings.FieldsSeq(group) {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return Fields{}, false
		}
		for i := range keys {
			if keys[i].key == key && keys[i].parse(&fields, value) != nil {
				return Fields{}, false
			}
		}
	}
	return fields, !fields.Since.IsZero() && fields.Attempt >= 0
}

// Join returns the message that stores fields after body. The body is made valid
// UTF-8 and cut so that the API server accepts the whole. If there is no suffix and
// the body could be taken for one, an empty suffix follows it.
func Join(body string, fields Fields) string {
	if fields.Since.IsZero() {
		const empty = " []"
		body = text.Clip(body, text.MaxMessage-len(empty))
		if read, _ := Split(body); read != body {
			return body + empty
		}
		return body
	}
	group := format(fields)
	return text.Clip(body, text.MaxMessage-len(group)) + group
}

// format returns the suffix, with the space before it.
func format(fields Fields) string {
	var pairs []string
	for i := range keys {
		if value := keys[i].format(&fields); value != "" {
			pairs = append(pairs, keys[i].key+"="+value)
		}
	}
	return " [" + strings.Join(pairs, " ") + "]"
}

func timeField(key string, of func(*Fields) *time.Time) field {
	return field{key,
		func(f *Fields) string {
			if of(f).IsZero() {
				return ""
			}
			return of(f).UTC().Format(timeLayout)
		},
		func(f *Fields, value string) (err error) {
			*of(f), err = time.Parse(time.RFC3339, value)
			return err
		}}
}

func countField[N int | int64](key string, of func(*Fields) *N) field {
	return field{key,
		func(f *Fields) string {
			if *of(f) <= 0 {
				return ""
			}
			return strconv.FormatInt(int64(*of(f)), 10)
		},
		func(f *Fields, value string) error {
			n, err := strconv.ParseInt(value, 10, 64)
			*of(f) = N(n)
			return err
		}}
}

func flagField(key string, of func(*Fields) *bool) field {
	return field{key,
		func(f *Fields) string {
			if !*of(f) {
				return ""
			}
			return "true"
		},
		func(f *Fields, value string) (err error) {
			*of(f), err = strconv.ParseBool(value)
			return err
		}}
}

func wordField(key string, of func(*Fields) *string) field {
	return field{key,
		func(f *Fields) string { return *of(f) },
		func(f *Fields, value string) error {
			*of(f) = value
			return nil
		}}
}
