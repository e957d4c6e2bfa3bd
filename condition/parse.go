package condition

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/kubewait/kubewait/condition/internal/quotes"
	"github.com/kubewait/kubewait/condition/internal/readiness"
)

// Parse reads what follows --for= in kubectl wait, and "ready" for [Ready]:
//
//	create
//	delete
//	condition=Available
//	condition=ready=false
//	condition=Health=Degraded
//	jsonpath={.status.phase}=Running
//	jsonpath='{.status.conditions[?(@.type=="Ready")].status}'=True
//	jsonpath=.status.loadBalancer.ingress
//
// Quotes that a shell would have removed may be left in. As in kubectl, and
// unlike [Field], a path must select exactly one value, and a path alone is Met
// by an empty value too.
//
// The text may be untrusted. It is refused if it is over 1024 bytes, or its path
// nests brackets over 4 deep, has over 32 steps, has unions with over 8
// combinations, uses range, or uses recursive descent twice or with a union.
func Parse(s string) (Condition, error) {
	if len(s) > maxTextLength {
		return nil, fmt.Errorf("the condition is %d bytes long: shorten it to %d", len(s), maxTextLength)
	}
	c, err := parse(unquote(s))
	if err == nil {
		err = Validate(c)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot parse %q: %w", readiness.Clip(s), err)
	}
	return c, nil
}

func parse(s string) (Condition, error) {
	keyword, rest, hasRest := strings.Cut(s, "=")
	keyword = strings.ToLower(keyword)
	switch {
	case !utf8.ValidString(s):
		return nil, errors.New("write it in UTF-8")
	case quotes.StartsTypographic(s):
		return nil, errors.New("it is in typographic quotes, which a shell does not remove: remove them")
	case keyword == "ready" && !hasRest:
		return Ready(), nil
	case keyword == "create" && !hasRest:
		return Exists(), nil
	case keyword == "delete" && !hasRest:
		return Deleted(), nil
	case keyword == "condition" && hasRest:
		return parseStatus(unquote(rest))
	case keyword == "jsonpath" && hasRest:
		return parseField(unquote(rest))
	}
	return nil, errors.New("write ready, create, delete, condition=TYPE[=STATUS] or jsonpath={PATH}[=VALUE]")
}

// parseStatus reads the TYPE[=STATUS] that follows "condition=".
func parseStatus(s string) (Condition, error) {
	conditionType, want, hasWant := strings.Cut(s, "=")
	want = strings.Trim(want, ` '"`)
	switch {
	case !hasWant:
		want = "True"
	case want == "":
		return nil, errors.New("put a status after the =, or remove the = to wait for True")
	case strings.HasPrefix(want, "="):
		return nil, errors.New("put a single = between the type and the status")
	}
	return statusOf(strings.Trim(conditionType, ` '"`), want), nil
}

// parseField reads the PATH[=VALUE] that follows "jsonpath=".
func parseField(s string) (Condition, error) {
	text, value, hasValue := cutValue(s)
	p, err := compilePath(unquote(text))
	if err != nil {
		return nil, err
	}
	f := &fieldCondition{path: p, kubectlRules: true}
	if !hasValue {
		return f, nil
	}
	value = strings.TrimSpace(value)
	switch {
	case strings.HasPrefix(value, "="):
		return nil, errors.New("put a single = between the path and the value")
	case quotes.StartsTypographic(value):
		return nil, errors.New("the value is in typographic quotes, which would be compared as part of it: remove them")
	case strings.Trim(value, `'"`) == "":
		return nil, errors.New("put a value after the =, or remove the = to wait for any value")
	}
	f.want = []string{strings.TrimSpace(strings.Trim(value, `'"`))}
	return f, nil
}

// cutValue splits PATH=VALUE, in the manner of [strings.Cut]. An = inside brackets belongs to a filter, and
// is passed over.
func cutValue(s string) (path, value string, found bool) {
	depth := 0
	var quote rune
	for i, r := range s {
		switch {
		case quote != 0:
			if r == quote && s[i-1] != '\\' {
				quote = 0
			}
		case depth > 0 && (r == '"' || r == '\''):
			quote = r
		case r == '[':
			depth++
		case r == ']':
			depth--
		case r == '=' && depth <= 0:
			return s[:i], s[i+1:], true
		}
	}
	return s, "", false
}

// unquote removes one pair of quotes around all of s, as a shell would have. It leaves 'path'='value' alone,
// whose first and last quotes are not a pair.
func unquote(s string) string {
	s = strings.TrimSpace(s)
	if len(s) < 2 || s[0] != s[len(s)-1] || s[0] != '\'' && s[0] != '"' {
		return s
	}
	inside := s[1 : len(s)-1]
	if path, _, found := cutValue(inside); found && strings.HasSuffix(path, s[:1]) {
		return s
	}
	return inside
}
