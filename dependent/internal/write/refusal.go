package write

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubewait/kubewait/dependent/internal/fields"
	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/record"
)

// A Cause is one thing that the API server's validation has found wrong.
type Cause struct {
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

// CausesOf returns nothing unless err is from validation. Admission can answer Invalid
// too, but a policy gives its cause no type, and a webhook is named by the server.
func CausesOf(err error) []Cause {
	var apiErr apierrors.APIStatus
	if !errors.As(err, &apiErr) {
		return nil
	}
	status := apiErr.Status()
	if prefix := malformedText.FindString(status.Message); prefix != "" {
		return []Cause{{message: status.Message[len(prefix):], detail: status.Message[len(prefix):]}}
	}
	if !apierrors.IsInvalid(err) || status.Details == nil || strings.HasPrefix(status.Message, "admission webhook ") {
		return nil
	}
	var causes []Cause
	for _, given := range status.Details.Causes {
		if given.Type == "" {
			return nil
		}
		c := Cause{field: strings.TrimPrefix(given.Field, "<nil>"), message: given.Message, detail: given.Message}
		if match := quotedValue.FindStringSubmatch(given.Message); match != nil {
			c.detail = given.Message[len(match[0]):]
			// A whole spec is too long for a condition, and may contain a password.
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

// SaysImmutable reports whether the API server's own words call the field immutable.
func (c Cause) SaysImmutable() bool { return slices.Contains(immutableTexts, c.detail) }

// IsBusy reports whether another object has the port or address for now.
func (c Cause) IsBusy() bool { return busyText.MatchString(c.detail) }

// names returns those of the fields on the way to the cause, through lists too.
func (c Cause) names() []string {
	return strings.FieldsFunc(listIndex.ReplaceAllString(c.field, ""), func(r rune) bool { return r == '.' })
}

// Path leads to the cause's field, or to the first list on the way.
func (c Cause) Path() fields.Path {
	outer, _, _ := strings.Cut(c.field, "[")
	return fields.At(Cause{field: outer}.names()...)
}

// IsNear reports whether the field at path is the cause's own, its sibling or its child, or an item beside the cause's.
func (c Cause) IsNear(path fields.Path) bool {
	names, own := path.Names(), c.names()
	if len(own) == 0 || len(names) == 0 || names[0] == "metadata" {
		return false
	}
	parent, ownParent := names[:len(names)-1], own[:len(own)-1]
	return slices.Equal(parent, ownParent) || slices.Equal(parent, own) || slices.Equal(names, ownParent)
}

// IsSameAs reports whether the two find the same fault with one field, whatever its value.
func (c Cause) IsSameAs(other Cause) bool { return c.field == other.field && c.detail == other.detail }

// LastingCausesOf returns those of err that time does not cure.
func LastingCausesOf(err error) []Cause { return slices.DeleteFunc(CausesOf(err), Cause.IsBusy) }

// Describe gives the server's reasons. For a Secret it leaves out the values that they quote.
func Describe(kind kinds.Kind, causes []Cause) string {
	var named, reasons []string
	for _, c := range causes {
		switch {
		case kind.Is(kinds.Secret):
			named, reasons = append(named, cmp.Or(c.field, "it")), append(reasons, c.detail)
		case c.field == "":
			named, reasons = append(named, "it"), append(reasons, c.message)
		default:
			named, reasons = append(named, "it"), append(reasons, c.field+": "+c.message)
		}
	}
	return fmt.Sprintf("the API server finds %s invalid: %s",
		strings.Join(slices.Compact(named), ", "), strings.Join(slices.Compact(reasons), "; "))
}

// Explain says what was being done when a write failed.
func Explain(kind kinds.Kind, doing string, err error) error {
	if errors.Is(err, ErrChanged) || errors.Is(err, record.ErrStaleOwner) {
		return err
	}
	if causes := CausesOf(err); len(causes) > 0 {
		return errors.New(doing + ": " + Describe(kind, causes))
	}
	return fmt.Errorf("%s: %w", doing, err)
}
