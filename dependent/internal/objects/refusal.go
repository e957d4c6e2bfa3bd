package objects

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
)

// A cause is one thing that the API server's validation has found wrong.
type cause struct {
	field string
	// message is the server's, and detail is its end, after the value that it quotes.
	message, detail string
}

// Validation has no type of error for these, only words.
var (
	// quotedValue matches the start of a message such as `Invalid value: "a": too short`.
	quotedValue = regexp.MustCompile(`(?s)^(?:Invalid|Unsupported) value: ("(?:[^"\\]|\\.)*"|[^"{\[(:]*|.*[}\])]): `)
	// immutableWords are those of the built-in kinds, and of the usual rules in CRDs.
	immutableWords = regexp.MustCompile(`(?i)immutable|\b(?:may|can|must) ?not (?:be )?(?:changed?|updated?|modif(?:y|ied))\b` +
		`|\bupdates to .* are forbidden|failed rule: (?:self ?== ?oldSelf|oldSelf ?== ?self)$`)
	// conditionalWords tell of a rule that refuses only some changes, or only for a time.
	conditionalWords = regexp.MustCompile(`(?i)\b(?:while|until|during|unless|as long as)\b|\b(?:changed|updated|modified) (?:to|from|by|when|if|before)\b`)
	// busyWords tell of a port or an address that another object has at the moment.
	busyWords = regexp.MustCompile(`already allocated|range is full`)
)

// causesOf returns nothing unless err is from validation. Admission can answer Invalid
// too, but a policy gives its cause no type, and a webhook is named by the server.
func causesOf(err error) []cause {
	var apiErr apierrors.APIStatus
	if !apierrors.IsInvalid(err) || !errors.As(err, &apiErr) {
		return nil
	}
	status := apiErr.Status()
	if status.Details == nil || strings.HasPrefix(status.Message, "admission webhook ") {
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

func (c cause) isImmutable() bool {
	return immutableWords.MatchString(c.detail) && !conditionalWords.MatchString(c.detail)
}

func (c cause) isBusy() bool { return busyWords.MatchString(c.detail) }

func fieldsNamedBy(causes []cause) string {
	var fields []string
	for _, c := range causes {
		if c.field != "" && !slices.Contains(fields, c.field) {
			fields = append(fields, c.field)
		}
	}
	if len(fields) == 0 {
		return "a field"
	}
	return strings.Join(fields, ", ")
}

// handleRefusal decides what follows from an apply that failed. An error is retried with
// the controller's backoff, so it stands for all that time can cure: admission, quota, a
// busy port. A Failed verdict says that the desired object must change.
func (s *Set) handleRefusal(ctx context.Context, m *member, body *unstructured.Unstructured, live client.Object, refusal error) (condition.Verdict, error) {
	causes := causesOf(refusal)
	if len(causes) == 0 || !slices.ContainsFunc(causes, func(c cause) bool { return !c.isBusy() }) {
		return condition.Verdict{}, s.explain("applying", refusal, body, live)
	}
	if live != nil {
		if immutable := slices.DeleteFunc(slices.Clone(causes), func(c cause) bool { return !c.isImmutable() }); len(immutable) > 0 {
			return s.handleImmutable(ctx, m, live, immutable)
		}
		if path := leftoverDefault(causes, body, live); path != nil {
			if _, err := s.takeOverUnownedField(ctx, live, path); err != nil {
				return condition.Verdict{}, s.explain("removing "+path.String(), err, body, live)
			}
			return condition.Verdict{}, errReadAgain
		}
	}
	return s.failAsInvalid(causes, body, live), nil
}

// failAsInvalid also sets a timer, since the rules may change, as a CRD's schema does.
func (s *Set) failAsInvalid(causes []cause, body *unstructured.Unstructured, live client.Object) condition.Verdict {
	s.Owner.WakeAt(s.Clock.Now().Add(RecheckLater))
	return failed(s.describeCauses(causes, body, live))
}

// leftoverDefault finds a refused field that nobody has asked for. The server filled it
// in for an earlier state, as it does rollingUpdate, and an apply alone never removes it.
func leftoverDefault(causes []cause, body *unstructured.Unstructured, live client.Object) fieldPath {
	content := decoded(live)
	for _, c := range causes {
		path := fieldPath(strings.Split(c.field, "."))
		_, isLive, _ := unstructured.NestedFieldNoCopy(content, path...)
		_, isDesired, _ := unstructured.NestedFieldNoCopy(body.Object, path...)
		isOwned := slices.ContainsFunc(live.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return fieldsIn(e).has(path) })
		if isLive && !isDesired && !isOwned {
			return path
		}
	}
	return nil
}

// describeCauses gives the server's reasons, with no value of a Secret in them.
func (s *Set) describeCauses(causes []cause, body *unstructured.Unstructured, live client.Object) string {
	isSecret := s.Settings.Kind.is(secretKind)
	var reasons []string
	for _, c := range causes {
		switch {
		case isSecret:
			reasons = append(reasons, c.detail)
		case c.field == "":
			reasons = append(reasons, c.message)
		default:
			reasons = append(reasons, c.field+": "+c.message)
		}
	}
	text := strings.Join(slices.Compact(reasons), "; ")
	if isSecret {
		return fmt.Sprintf("the API server finds %s invalid: %s", fieldsNamedBy(causes), redact(text, body, live))
	}
	return "the API server finds it invalid: " + text
}

// explain says what was being done when a write failed, with no value of a Secret in it.
func (s *Set) explain(doing string, err error, body *unstructured.Unstructured, live client.Object) error {
	if errors.Is(err, errReadAgain) || errors.Is(err, ErrStaleOwner) {
		return err
	}
	if causes := causesOf(err); len(causes) > 0 {
		return errors.New(doing + ": " + s.describeCauses(causes, body, live))
	}
	if s.Settings.Kind.is(secretKind) {
		if text := redact(err.Error(), body, live); text != err.Error() {
			return errors.New(doing + ": " + text)
		}
	}
	return fmt.Errorf("%s: %w", doing, err)
}
