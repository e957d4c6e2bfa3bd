package waitfor

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewait/kubewait/internal/status"
)

// scanLimit is the number of lines up to which a scan beats a map.
const scanLimit = 16

// sheet lists the conditions of a pass, in the order of their first mention.
type sheet struct {
	lines    []line
	position map[string]int
}

type line struct {
	status.Change
	// claimed is set once Until has been called with the name.
	claimed bool
	// decided is set once Change is filled in.
	decided bool
	// news is nil unless Change is a wait's, and may be worth announcing.
	news *news
}

func (l *line) set(change status.Change) {
	l.Change, l.decided, l.news = change, true, nil
}

func (s *sheet) find(name string) *line {
	if s.position != nil {
		if i, ok := s.position[name]; ok {
			return &s.lines[i]
		}
		return nil
	}
	for i := range s.lines {
		if s.lines[i].Type == name {
			return &s.lines[i]
		}
	}
	return nil
}

// line finds or adds the named line. The pointer holds until the next call.
func (s *sheet) line(name string) *line {
	if l := s.find(name); l != nil {
		return l
	}
	s.lines = append(s.lines, line{Change: status.Change{Condition: metav1.Condition{Type: name}}})
	if s.position == nil && len(s.lines) > scanLimit {
		s.position = map[string]int{}
	}
	if s.position != nil {
		for i := len(s.position); i < len(s.lines); i++ {
			s.position[s.lines[i].Type] = i
		}
	}
	return &s.lines[len(s.lines)-1]
}

func (s *sheet) conditions() []metav1.Condition {
	conditions := make([]metav1.Condition, 0, len(s.lines))
	for i := range s.lines {
		if l := &s.lines[i]; l.decided && !l.Remove {
			conditions = append(conditions, l.Condition)
		}
	}
	return conditions
}

// stampTransition follows the convention of meta.SetStatusCondition.
func stampTransition(c, prior *metav1.Condition, now time.Time) {
	switch {
	case c.Status == prior.Status && !prior.LastTransitionTime.IsZero():
		c.LastTransitionTime = prior.LastTransitionTime
	case c.LastTransitionTime.IsZero():
		c.LastTransitionTime = metav1.NewTime(now.Truncate(time.Second))
	}
}
