package write

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/kinds"
)

const (
	redacted = "(redacted)"
	// shortValue is the length below which a value is redacted only as a whole word.
	// Otherwise the gaps in the server's own words would spell it out.
	shortValue = 6
)

// schemaValue matches the rest of an apply's schema error, which prints the value in Go's syntax.
var schemaValue = regexp.MustCompile(`(?s), got .*`)

// WithoutSecrets takes a Secret's values out of the error of a request for it. Every such error
// passes through here. Any of the objects may be nil.
func WithoutSecrets(kind kinds.Kind, err error, objects ...client.Object) error {
	if err == nil || !kind.Is(kinds.Secret) {
		return err
	}
	if text := Redact(err.Error(), objects...); text != err.Error() {
		return errors.New(text)
	}
	return err
}

// Redact takes the values of some states of a Secret out of the API server's text.
func Redact(text string, secrets ...client.Object) string {
	text = schemaValue.ReplaceAllString(text, ", got "+redacted)
	var spellings []string
	for _, secret := range secrets {
		if secret != nil {
			spellings = append(spellings, spellingsIn(kinds.Content(secret))...)
		}
	}
	// One value may be a part of another.
	slices.SortFunc(spellings, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, spelling := range spellings {
		if len(spelling) >= shortValue {
			text = strings.ReplaceAll(text, spelling, redacted)
			continue
		}
		word, err := regexp.Compile(`(^|\W)` + regexp.QuoteMeta(spelling) + `($|\W)`)
		if err == nil && spelling != "" {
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
