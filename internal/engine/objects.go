package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/kube"
	"github.com/kubewait/kubewait/internal/watch"
)

// Objects is documented in package waitfor.
func Objects(list client.ObjectList, atLeast int, c condition.Condition, opts ...client.ListOption) Subject {
	return newSelection(list, threshold{n: atLeast}, c, opts)
}

// Quorum is documented in package waitfor.
func Quorum(list client.ObjectList, n int, c condition.Condition, opts ...client.ListOption) Subject {
	return newSelection(list, threshold{n: n, isQuorum: true}, c, opts)
}

// selection is the subject of Objects and Quorum.
type selection struct {
	list      client.ObjectList
	threshold threshold
	condition condition.Condition
	options   client.ListOptions
	// nilOption is set if a list option was nil, which validate reports.
	nilOption bool
}

func newSelection(list client.ObjectList, t threshold, c condition.Condition, opts []client.ListOption) Subject {
	s := &selection{list: list, threshold: t, condition: c}
	for _, opt := range opts {
		if IsNil(opt) {
			s.nilOption = true
			continue
		}
		opt.ApplyToList(&s.options)
	}
	return Subject{s}
}

func (s *selection) validate() error {
	switch {
	case IsNil(s.list):
		return errors.New("the subject's list is nil: pass an empty one, such as &corev1.PodList{}")
	case s.threshold.isQuorum && s.threshold.n < 1:
		return fmt.Errorf("the quorum is %d: pass 1 or more", s.threshold.n)
	case s.threshold.n < 0:
		return fmt.Errorf("atLeast is negative (%d): pass 0 or more", s.threshold.n)
	case s.nilOption:
		return errors.New("a list option is nil: leave it out")
	case s.options.Limit != 0 || s.options.Continue != "":
		return errors.New("one page cannot show that all objects are ready: remove the Limit and Continue options")
	}
	return condition.Validate(s.condition)
}

func (*selection) readsCluster() bool { return true }

func (s *selection) check(ctx context.Context, in checkInput) (decide.Finding, error) {
	kind := in.reader.Client.KindName(s.list)
	if in.step != nil && s.options.Namespace != "" {
		if err := kube.CheckKey(kind, true, client.ObjectKey{Namespace: s.options.Namespace}); err != nil {
			failed := decide.Finding{State: condition.Failed, Message: s.describe(kind) + ": " + err.Error()}
			return failed, nil //nolint:nilerr // No retry mends the namespace.
		}
	}
	what := watch.Selection{Options: s.options, Sum: s.threshold.state, IsQuorum: s.threshold.isQuorum}
	t, err := in.reader.Selection(ctx, s.list, what, in.query(s.condition))
	if missing, ok := missingKind(err); ok {
		if missing.State == condition.Unknown && s.threshold.n == 0 {
			missing.State, missing.Satisfiers = condition.Met, in.satisfiedBy("", false)
		}
		missing.Message = s.describe(kind) + ": " + missing.Message
		return missing, nil
	} else if err != nil {
		return decide.Finding{}, fmt.Errorf("%s: %w", s.describe(kind), err)
	}

	found := decide.Finding{State: t.State, Message: s.describe(kind) + ": " + s.threshold.message(kind, &t)}
	if t.State != condition.Met {
		if unmet := worstUnmet(&t); len(unmet) > 0 {
			found.Reason = t.Verdicts[unmet[0]].Reason
		}
	}
	if in.needsSatisfiers {
		found.Satisfiers = in.satisfiedBy(s.identity(t.Items), t.SawBreak)
	}
	return found, nil
}

// identity returns what StableFor needs to stay the same: the UIDs of the members. It is empty for a quorum, whose
// members may be replaced.
func (s *selection) identity(items []client.Object) string {
	if s.threshold.isQuorum {
		return ""
	}
	uids := make([]string, len(items))
	for i, obj := range items {
		uids[i] = string(obj.GetUID())
	}
	slices.Sort(uids)
	return strings.Join(uids, " ")
}

// describe names the selection for a message, as "Pod objects in shop with app=web".
func (s *selection) describe(kind string) string {
	text := kind + " objects"
	if s.options.Namespace != "" {
		text += " in " + s.options.Namespace
	}
	if selector := s.options.LabelSelector; selector != nil && !selector.Empty() {
		text += " with " + selector.String()
	}
	return text
}
