package vocabulary

import (
	"iter"
	"strings"
)

// buffer holds one word or phrase in lower case, so that looking it up does not allocate. No list has a
// longer one.
type buffer [24]byte

// fold returns the letters of text in lower case, or nothing if they do not fit.
func (b *buffer) fold(text string) []byte {
	n := 0
	for i := range len(text) {
		if c := text[i] | 0x20; isLower(c) {
			if n == len(b) {
				return nil
			}
			b[n] = c
			n++
		}
	}
	return b[:n]
}

func isLower(c byte) bool { return 'a' <= c && c <= 'z' }
func isUpper(c byte) bool { return 'A' <= c && c <= 'Z' }

// nextWord returns the first word of text, and the text after it. A word ends at anything but a letter, and
// where CamelCase starts a new one.
func nextWord(text string) (word, rest string) {
	start := 0
	for start < len(text) && !isLower(text[start]|0x20) {
		start++
	}
	end := min(start+1, len(text))
	for ; end < len(text) && isLower(text[end]|0x20); end++ {
		if isUpper(text[end]) && (isLower(text[end-1]) || end+1 < len(text) && isLower(text[end+1])) {
			break
		}
	}
	return text[start:end], text[end:]
}

// words yields each word of text, with the text that follows it.
func words(text string) iter.Seq2[string, string] {
	return func(yield func(word, rest string) bool) {
		for word, rest := nextWord(text); word != ""; word, rest = nextWord(rest) {
			if !yield(word, rest) {
				return
			}
		}
	}
}

// withoutDomain returns the last part of a qualified condition type, such as example.com/Ready.
func withoutDomain(conditionType string) string {
	return conditionType[max(strings.LastIndexByte(conditionType, '/'), strings.LastIndexByte(conditionType, '.'))+1:]
}

func hasAnyWord(text string) bool {
	word, _ := nextWord(text)
	return word != ""
}

func isGerund(word string) bool {
	return len(word) > 5 && strings.EqualFold(word[len(word)-3:], "ing")
}

// toneOf looks up the whole of text as one word. A positive word with a negating prefix, such as Unhealthy,
// is Bad.
func toneOf(text string) Tone {
	var b buffer
	word := b.fold(text)
	if tone, ok := tones[string(word)]; ok {
		return tone
	}
	for _, prefix := range [...]string{"un", "not", "non", "in", "dis", "de"} {
		if n := len(prefix); len(word) > n && string(word[:n]) == prefix {
			if tone := tones[string(word[n:])]; tone != Neutral && tone <= Good {
				return Bad
			}
		}
	}
	return Neutral
}

// negate returns the tone of a word that follows a negation. That is never Good: "NoErrors" is no proof of
// readiness.
func negate(tone Tone) Tone {
	if tone >= Busy {
		return Step
	}
	return Bad
}

// OfType returns what a condition of this type says when it is True. The last
// word decides ("DatabaseReady"), or else a first word that tells of trouble or
// work ("FailedCreate", "ReplacingNodes"). whole is false if the type has other
// words too, and so speaks of a part of the object.
func OfType(text string) (tone Tone, whole bool) {
	text = withoutDomain(text)
	tone = toneOf(text)
	if tone != Neutral {
		return tone, true
	}
	first, rest := nextWord(text)
	before, last, negated := "", first, false
	for word := range words(rest) {
		negated = negated || negations.has(last)
		before, last = last, word
	}
	tone = toneOf(last)
	switch opening := toneOf(first); {
	case strings.EqualFold(before, "to") && strings.EqualFold(last, "date"):
		tone = Good
	case strings.EqualFold(last, "available") && newVersionWords.has(first):
		return Neutral, false
	case tone == Neutral && (opening >= Held || opening == Busy && isGerund(first)):
		return opening, false
	}
	if negated && tone != Neutral {
		tone = negate(tone)
	}
	return tone, false
}

// OfPhase returns what a phase, state or reason says. Trouble anywhere in it
// decides ("CompletedWithErrors", "WaitingForReady"), or else its last known
// word ("ProvisioningComplete"). An unknown word in -ing is taken for work.
func OfPhase(text string) Tone {
	result := toneOf(text)
	if result != Neutral {
		return result
	}
	if workNouns.has(text) {
		return Busy
	}
	negated := false
	for word, rest := range words(text) {
		tone := toneOf(word)
		switch {
		case negations.has(word):
			negated = true
			continue
		case strings.EqualFold(word, "exists") && !negated: // "AlreadyExists"
			continue
		case tone == Neutral && isGerund(word), tone == Live && isGerund(word) && hasAnyWord(rest): // "RunningMigrations"
			tone = Busy
		case tone == Neutral, result == Busy && strings.EqualFold(word, "up"): // "Setting up"
			continue
		}
		if negated {
			tone, negated = negate(tone), false
		}
		if tone > result || result < Held && tone == Good {
			result = tone
		}
	}
	if negated {
		return max(result, Bad)
	}
	return result
}

// IsTask reports whether a kind's name says that it runs to an end, so that
// running is not yet ready.
func IsTask(kind string) bool {
	kind, last := strings.TrimSuffix(kind, "Set"), ""
	for word := range words(kind) {
		last = word
	}
	return taskWords.has(last)
}
