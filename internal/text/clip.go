// Package text fits users' text into the API server's fields.
package text

import (
	"strings"
	"unicode/utf8"
)

// MaxMessage is the API server's limit on a condition's message, in bytes.
const MaxMessage = 32768

// Clip returns s as valid UTF-8 of at most limit bytes. An ellipsis marks a cut.
func Clip(s string, limit int) string {
	const ellipsis = "…"
	if !utf8.ValidString(s) {
		s = strings.ToValidUTF8(s, string(utf8.RuneError))
	}
	if len(s) <= limit {
		return s
	}
	end := limit - len(ellipsis)
	if end < 0 {
		return ""
	}
	for end > 0 && !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end] + ellipsis
}
