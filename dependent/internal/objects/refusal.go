package objects

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubewait/kubewait/dependent/internal/fields"
)

// A cause is one thing that the API server's validation has found wrong.
type cause struct {
	field string
	// message is the server's, and detail is its end, after the value that it quotes.
	message, detail string
}

// These texts are the API server's own, and no CRD or webhook words them. Only immutableTexts can
// lead to a deletion.
var (
	// immutableTexts are whole details. A rule in a CRD has the last two if it has no message of its own.
	immutableTexts = []string{"field is immutable", "failed rule: self == oldSelf", "failed rule: oldSelf == self"}
	// quotedValue matches the start of a message such as `Invalid value: "a": too short`. The value may be left out.
	quotedValue = regexp.MustCompile(`(?s)^(?:Invalid|Unsupported) value: (?:("(?:[^"\\]|\\.)*"|[^"{\[(: ]*|.*[}\])]): )?`)
	// busyText tells of a port or an address that another object has at the moment.
	busyText = regexp.MustCompile(`already allocated|range is full`)
	// malformedText starts the refusal of an apply that does not fit the schema. It comes with the status 500.
	malformedText = regexp.MustCompile(`(?s)^failed to create typed patch object(?: \(.*?\))?: `)
	listIndex     = regexp.MustCompile(`\[[^\]]*\]`)
)

// causesOf returns nothing unless err is from validation. Admission can answer Invalid
// too, but a policy gives its cause no type, and a webhook is named by the server.
func causesOf(err error) []cause {
	var apiErr apierrors.APIStatus
	if !errors.As(err, &apiErr) {
		return nil
	}
	status := apiErr.Status()
	if prefix := malformedText.FindString(status.Message); prefix != "" {
		return []cause{{message: status.Message[len(prefix):], detail: status.Message[len(prefix):]}}
	}
	if !apierrors.IsInvalid(err) || status.Details == nil || strings.HasPrefix(status.Message, "admission webhook ") {
		return nil
	}
	var causes []cause
	for _, given := range status.Details.Causes {
		if given.Type == "" {
			return nil
		}
		c := cause{field: strings.TrimPrefix(given.Field, "<nil>"), message: given.Message, detail: given.Message}
		if match := quotedValue.FindStringSubmatch(given.Message); match != nil {
			c.detail = given.Message[len(match[0]):]
			// A whole spec is too long for a condition, and may hold a password.
			if value := match[1]; !strings.HasPrefix(value, `"`) && strings.ContainsAny(value, "{[(") {
				c.message = c.detail
			}
		}
		// The refusal of a Pod's update goes on with a diff.
		c.message, _, _ = strings.Cut(c.message, "\n")
		c.detail, _, _ = strings.Cut(c.detail, "\n")
		causes = append(causes, c)
	}
	return causes
}

func (c cause) saysImmutable() bool { return slices.Contains(immutableTexts, c.detail) }

func (c cause) isBusy() bool { return busyText.MatchString(c.detail) }

// lasting returns the causes that time does not cure.
func lasting(causes []cause) []cause { return slices.DeleteFunc(slices.Clone(causes), cause.isBusy) }

// names returns those of the fields on the way to the cause, through lists too.
func (c cause) names() []string {
	return strings.FieldsFunc(listIndex.ReplaceAllString(c.field, ""), func(r rune) bool { return r == '.' })
}

// path leads to the cause's field, or to the first list on the way.
func (c cause) path() fields.Path {
	outer, _, _ := strings.Cut(c.field, "[")
	return fields.At(cause{field: outer}.names()...)
}

// describeCauses gives the server's reasons. For a Secret it leaves out the values that they quote.
func (s *Settings) describeCauses(causes []cause) string {
	isSecret := s.Kind.Is(secretKind)
	var named, reasons []string
	for _, c := range causes {
		switch {
		case isSecret:
			named, reasons = append(named, cmp.Or(c.field, "it")), append(reasons, c.detail)
		case c.field == "":
			named, reasons = append(named, "it"), append(reasons, c.message)
		default:
			named, reasons = append(named, "it"), append(reasons, c.field+": "+c.message)
		}
	}
	return fmt.Sprintf("the API server finds %s invalid: %s", strings.Join(slices.Compact(named), ", "), strings.Join(slices.Compact(reasons), "; "))
}
