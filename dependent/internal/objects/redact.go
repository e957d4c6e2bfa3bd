package objects

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	redacted = "(redacted)"
	// shortValue is the length below which a value is redacted only as a whole word.
	// Otherwise the gaps in the server's own words would spell it out.
	shortValue = 6
)

// schemaValue matches the rest of an apply's schema error, which prints the value in Go's syntax.
var schemaValue = regexp.MustCompile(`(?s), got .*`)

// redact takes the values of a Secret, as desired and as it is live, out of the API
// server's text. live may be nil.
func redact(text string, desired *unstructured.Unstructured, live client.Object) string {
	text = schemaValue.ReplaceAllString(text, ", got "+redacted)
	spellings := slices.Concat(spellingsIn(desired.Object), spellingsIn(decoded(live)))
	// One value may be a part of another.
	slices.SortFunc(spellings, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, spelling := range spellings {
		if len(spelling) >= shortValue {
			text = strings.ReplaceAll(text, spelling, redacted)
		} else if word, err := regexp.Compile(`(^|\W)` + regexp.QuoteMeta(spelling) + `($|\W)`); err == nil && spelling != "" {
			text = word.ReplaceAllString(text, "${1}"+redacted+"${2}")
		}
	}
	return text
}

// spellingsIn returns each value of a Secret in the ways that a message may quote it.
func spellingsIn(secret map[string]any) []string {
	var spellings []string
	data, _ := secret["data"].(map[string]any)
	for _, value := range data {
		stored := fmt.Sprint(value)
		spellings = append(spellings, stored)
		if plain, err := base64.StdEncoding.DecodeString(stored); err == nil {
			quoted := strconv.Quote(string(plain))
			spellings = append(spellings, string(plain), quoted[1:len(quoted)-1])
		}
	}
	return spellings
}
