package condition

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"k8s.io/client-go/util/jsonpath"

	"github.com/kubewait/kubewait/condition/internal/quotes"
	"github.com/kubewait/kubewait/condition/internal/view"
)

// The limits on untrusted text. Within them a path visits each node of an
// object a bounded number of times.
const (
	maxTextLength = 1024
	maxNesting    = 4  // of brackets and parentheses
	maxSteps      = 32 // those inside filters and unions included
	maxBranches   = 8  // the sizes of all unions, multiplied
)

// path is a JSONPath that is safe to evaluate, also concurrently: it has no
// range, which is the only part of client-go's evaluator that keeps state.
type path struct {
	text  string // in braces
	query *jsonpath.JSONPath
	root  string // the top-level field it stays within, or "" if there is none
	// fields has the names of its steps, if it goes below the top level and all of them are plain fields.
	fields []string
}

// compilePath parses a JSONPath and checks it against the limits. As in kubectl, the braces and the leading
// dot are optional.
func compilePath(text string) (*path, error) {
	if len(text) > maxTextLength {
		return nil, fmt.Errorf("the JSONPath is %d bytes long: shorten it to %d", len(text), maxTextLength)
	}
	p, err := parsePath(text)
	if err != nil {
		return nil, fmt.Errorf("bad JSONPath %q: %w", text, err)
	}
	return p, nil
}

// typographicOperand finds a typographic quote that opens a path, a key or a side
// of a filter. One further inside a quoted text may be meant.
var typographicOperand = regexp.MustCompile(`(^|[=<>\[(])\s*['"]?[` + quotes.Typographic + `]`)

func parsePath(text string) (p *path, err error) {
	body := strings.TrimSpace(text)
	if typographicOperand.MatchString(body) {
		return nil, errors.New(`it has typographic quotes, so it can never match: use ' or "`)
	}
	if strings.HasPrefix(body, "{") && strings.HasSuffix(body, "}") {
		body = strings.TrimSpace(body[1 : len(body)-1])
	}
	body = strings.TrimPrefix(strings.TrimPrefix(body, "$"), ".")
	if body == "" || strings.ContainsAny(body, "{}") || strings.ContainsAny(body[:1], `'"`) {
		return nil, errors.New("write one path, such as {.status.phase}")
	}
	if nesting(body) > maxNesting {
		return nil, fmt.Errorf("nest brackets at most %d deep", maxNesting)
	}
	if !strings.HasPrefix(body, "[") {
		body = "." + body
	}
	defer func() {
		if recover() != nil { // client-go's parser slices past the end of some texts
			p, err = nil, errors.New("write a path such as {.status.phase}")
		}
	}()
	p = &path{text: "{" + body + "}", query: jsonpath.New("path").AllowMissingKeys(true)}
	tree, err := jsonpath.Parse("path", p.text)
	if err != nil {
		return nil, fmt.Errorf("%w: write a path such as {.status.phase}", err)
	}
	cost := pathCost{branches: 1}
	if err := cost.add(tree.Root, false); err != nil {
		return nil, err
	}
	steps := tree.Root.Nodes[0].(*jsonpath.ListNode).Nodes
	fields := leadingFields(steps)
	if len(fields) > 0 {
		p.root = fields[0]
	}
	if len(fields) > 1 && len(fields) == len(steps) {
		p.fields = fields
	}
	return p, p.query.Parse(p.text)
}

// leadingFields returns the names of the plain fields that a path starts with.
func leadingFields(steps []jsonpath.Node) (names []string) {
	for _, step := range steps {
		field, ok := step.(*jsonpath.FieldNode)
		if !ok || field.Value == "" {
			break
		}
		names = append(names, field.Value)
	}
	return names
}

// nesting returns how deep the brackets and parentheses of text nest. It counts those inside quotes too, as
// client-go's parser partly does.
func nesting(text string) (deepest int) {
	depth := 0
	for _, r := range text {
		switch r {
		case '[', '(':
			depth++
			deepest = max(deepest, depth)
		case ']', ')':
			depth = max(depth-1, 0)
		}
	}
	return deepest
}

// pathCost tallies the parts of a path that multiply its work.
type pathCost struct{ steps, descents, branches int }

// add counts a node and all below it. It returns an error if the path exceeds a limit, or has a part that is
// not allowed.
func (c *pathCost) add(node jsonpath.Node, inFilter bool) error {
	var children []jsonpath.Node
	switch n := node.(type) {
	case *jsonpath.ListNode:
		c.steps--
		children = n.Nodes
	case *jsonpath.FilterNode:
		switch n.Operator {
		case "exists", "==", "!=", "<", "<=", ">", ">=":
		default:
			return fmt.Errorf("%q is not a filter operator: use ==, !=, <, <=, > or >=", n.Operator)
		}
		children, inFilter = []jsonpath.Node{n.Left, n.Right}, true
	case *jsonpath.UnionNode:
		c.branches *= len(n.Nodes)
		for _, branch := range n.Nodes {
			children = append(children, branch)
		}
	case *jsonpath.RecursiveNode:
		c.descents++
	case *jsonpath.ArrayNode:
		if step := n.Params[2]; step.Known && step.Value <= 0 {
			return errors.New("give the slice a step above 0")
		}
	case *jsonpath.FieldNode, *jsonpath.WildcardNode:
	case *jsonpath.IdentifierNode:
		return fmt.Errorf("%q is not part of a path: remove it, or quote it in a filter", n.Name)
	default:
		// A literal step would match itself whatever the object holds.
		if !inFilter {
			return errors.New("a literal belongs in a filter: remove it")
		}
	}
	c.steps++
	switch {
	case c.steps > maxSteps:
		return fmt.Errorf("use at most %d steps", maxSteps)
	case c.branches > maxBranches:
		return fmt.Errorf("use unions with at most %d combinations", maxBranches)
	case c.descents > 1, c.descents == 1 && c.branches > 1:
		return errors.New("use recursive descent (..) at most once, and not together with a union")
	}
	for _, child := range children {
		if err := c.add(child, inFilter); err != nil {
			return err
		}
	}
	return nil
}

// textIn is the fast way to read a string or a boolean at a path of plain fields, as it does not convert the
// object. It returns "" for any other path or value, and the caller then uses find.
func (p *path) textIn(value view.Value) string {
	for _, name := range p.fields {
		value = value.Get(name)
	}
	return value.Text()
}

// find returns the values at the path that are not null. Its error may quote the object.
func (p *path) find(content map[string]any) (values []any, err error) {
	defer func() {
		if recover() != nil { // client-go's evaluator trips over some nulls
			values, err = nil, errors.New("the object does not have the shape that the path expects")
		}
	}()
	results, err := p.query.FindResults(content)
	if err != nil {
		if strings.HasPrefix(err.Error(), "array index out of bounds") {
			return nil, nil
		}
		return nil, err
	}
	for _, result := range results[0] {
		if value := result.Interface(); value != nil {
			values = append(values, value)
		}
	}
	return values, nil
}
