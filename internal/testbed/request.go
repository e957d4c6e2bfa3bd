package testbed

import (
	"cmp"
	"slices"

	"github.com/kubewait/kubewait/internal/apirequest"
)

// Request is one API request, in RBAC's terms.
type Request = apirequest.Request

// Values of [Match] fields that stand for more than a plain value.
const (
	// Write as a Verb matches every verb but get, list and watch.
	Write = "<write>"
	// Read as a Verb matches get and list.
	Read = "<read>"
	// None as a Subresource matches only the object itself.
	None = "<none>"
)

// Match selects requests. A zero field matches anything.
type Match struct {
	Verb, Resource, Subresource, Namespace, Name string
	Code                                         int
	// Where is a further test.
	Where func(Request) bool
}

func (m Match) matches(r Request) bool {
	class := Write
	if slices.Contains([]string{"get", "list"}, r.Verb) {
		class = Read
	} else if r.Verb == "watch" {
		class = r.Verb
	}
	return (accepts(m.Verb, r.Verb) || m.Verb == class) &&
		accepts(m.Resource, r.Resource) &&
		accepts(m.Subresource, cmp.Or(r.Subresource, None)) &&
		accepts(m.Namespace, r.Namespace) &&
		accepts(m.Name, r.Name) &&
		accepts(m.Code, r.Code) &&
		(m.Where == nil || m.Where(r))
}

func accepts[T comparable](want, have T) bool { return cmp.Or(want, have) == have }
