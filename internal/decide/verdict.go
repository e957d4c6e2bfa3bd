package decide

import (
	"net/url"
	"strings"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/text"
)

// mustStayText follows the text of a subject that is met, but not yet for StableFor.
const mustStayText = "; it must stay so for "

// maxVerdictReason is how much of a verdict's reason is stored, in bytes.
const maxVerdictReason = 128

// encodeVerdict returns the stored form of a verdict's state and reason. It is empty if the wait's own reason
// already implies the verdict.
func encodeVerdict(found *Finding) string {
	switch {
	case found.Reason != "":
		return found.State.String() + ":" + url.QueryEscape(text.Clip(found.Reason, maxVerdictReason))
	case found.State == condition.Unknown:
		return found.State.String()
	}
	return ""
}

// LastVerdict returns the verdict that led to s. Its Message still has the subject's name.
func (s *State) LastVerdict() condition.Verdict {
	state, escaped, _ := strings.Cut(s.Verdict, ":")
	reason, _ := url.QueryUnescape(escaped) // A garbled one is left out.
	verdict := condition.Verdict{State: condition.Pending, Reason: reason, Message: s.Text}
	switch {
	case s.Reason == Met:
		verdict.State = condition.Met
	case s.Reason == Failed:
		verdict.State = condition.Failed
	case s.Reason == CheckFailed:
		verdict.State, verdict.Reason = condition.Unknown, CheckFailed
	case !s.MetSince.IsZero():
		verdict.State = condition.Met
		verdict.Message, _, _ = strings.Cut(s.Text, mustStayText)
	case state == condition.Unknown.String():
		verdict.State = condition.Unknown
	}
	return verdict
}
