package reschedule_test

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewait/kubewait/internal/suffix"
	"github.com/kubewait/kubewait/reschedule"
)

var since = time.Date(2026, 1, 2, 15, 4, 5, 0, time.UTC)

func TestProgressOf(t *testing.T) {
	const start = "[since=2026-01-02T15:04:05.000Z"
	for message, want := range map[string]reschedule.Progress{
		"text " + start + " attempt=3 next=2026-01-02T15:04:13.000Z]": {Since: since, Attempt: 3, Next: since.Add(8 * time.Second)},
		"text " + start + " key=ab12 released=true]":                  {Since: since, KeyHash: "ab12", Released: true},
		"text " + start + " colour=blue]":                             {Since: since},
		start + "]":                                                   {Since: since},
		"old " + start + " attempt=9] " + start + "]":                 {Since: since},

		"":                              {},
		"text [1 of 3]":                 {},
		"text [attempt=3]":              {},
		"text" + start + "]":            {},
		"text " + start + "] and more":  {},
		"text " + start + " attempt=x]": {},
		"text " + start + " next=soon]": {},
		"text " + start + " stray]":     {},
	} {
		got, ok := reschedule.ProgressOf(metav1.Condition{Message: message})
		assert.Equal(t, want, got, message)
		assert.Equal(t, !want.Since.IsZero(), ok, message)
	}
}

func FuzzAnyTextComesBackAsText(f *testing.F) {
	for _, text := range []string{
		"", " ", "plain", "[]", "a []", "a [b]", "]", "a [since=2001-01-01T00:00:00.000Z attempt=9]", "[since=2001-01-01T00:00:00.000Z]",
		"bad \xff bytes", strings.Repeat("é", 50_000), strings.Repeat("x", 32_740) + " [since=2001-01-01T00:00:00Z]",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, want := range []reschedule.Progress{{}, {Since: since, Attempt: 2, KeyHash: "ab12"}} {
			c := metav1.Condition{Message: suffix.Join(text, suffix.Fields{Since: want.Since, Attempt: want.Attempt, KeyHash: want.KeyHash})}
			assert.LessOrEqual(t, len(c.Message), 32768)
			assert.True(t, utf8.ValidString(c.Message))
			got, _ := reschedule.ProgressOf(c)
			assert.Equal(t, want, got)
			if utf8.ValidString(text) && len(text) < 32_000 {
				assert.Equal(t, text, reschedule.TextOf(c))
			}
		}
	})
}
