package expr

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/ext"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/condition/internal/quotes"
)

const (
	maxLength  = 4096
	maxNesting = 32
	// costLimit is in the units of cost.go. It keeps an evaluation short enough for an event handler.
	costLimit = 100_000
)

// Compile returns a condition that is Met when the expression is true and
// Pending when it is false. An error points at its line and column.
//
// The verdict is Unknown if the expression reads a field that is not there,
// which the message names, or a status that is for an older generation. It is
// Failed if the evaluation gives no boolean, or would exceed 100,000 units of cost.
// A unit is one operation, 10 bytes of new text or 100 bytes read, and each operation
// is charged before it runs. An expression may be 4096 bytes long and nest 32 deep.
func Compile(cel string) (condition.Condition, error) {
	ready, err := compile(cel)
	if err != nil {
		return nil, err
	}
	return &expression{ready: ready}, nil
}

// CompileWithFailure is [Compile] with a second expression, which is evaluated
// first and makes the verdict Failed when it is true. One that reads an absent
// field counts as false: failure fields are usually absent until they apply.
func CompileWithFailure(cel, failure string) (condition.Condition, error) {
	ready, err := compile(cel)
	if err != nil {
		return nil, err
	}
	failed, err := compile(failure)
	if err != nil {
		return nil, fmt.Errorf("failure expression: %w", err)
	}
	return &expression{ready, failed}, nil
}

// environment returns the CEL environment that all expressions share.
var environment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		cel.Variable("self", cel.MapType(cel.StringType, cel.DynType)),
		cel.OptionalTypes(),
		cel.CrossTypeNumericComparisons(true),
		cel.DefaultUTCTimeZone(true),
		cel.ParserRecursionLimit(maxNesting),
		cel.ASTValidators(cel.ValidateRegexLiterals(), cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals()),
		ext.Strings(),
	)
})

// program is one compiled expression.
type program struct {
	source string
	cel.Program
	// reads holds the top-level fields of self that it uses; "" stands for all.
	reads map[string]bool
	// paths holds the text of field selections, by the id of their node.
	paths       map[int64]string
	checkpoints *checkpoints
}

// compile checks an expression, notes which fields it reads, and adds the checkpoints that limit its cost.
func compile(source string) (*program, error) {
	if strings.TrimSpace(source) == "" {
		return nil, errors.New(`the CEL expression is empty: write one, such as self.status.phase == "Running"`)
	}
	if len(source) > maxLength {
		return nil, fmt.Errorf("the CEL expression is %d bytes long: shorten it to %d", len(source), maxLength)
	}
	env, err := environment()
	if err != nil {
		return nil, fmt.Errorf("setting up CEL: %w", err)
	}
	checked, issues := env.Compile(source)
	if err := issues.Err(); err != nil {
		if strings.ContainsAny(source, quotes.Typographic) {
			return nil, fmt.Errorf("compiling CEL (typographic quotes do not enclose text: use ' or \"): %w", err)
		}
		return nil, fmt.Errorf("compiling CEL (the object is self): %w", err)
	}
	if t := checked.OutputType(); !t.IsExactType(cel.BoolType) && !t.IsExactType(cel.DynType) {
		return nil, fmt.Errorf("the CEL expression gives %s: compare it with something, so that it gives bool", t)
	}
	p := &program{source: source, reads: map[string]bool{}, paths: map[int64]string{}}
	for _, node := range ast.MatchDescendants(ast.NavigateAST(checked.NativeRep()), ast.AllMatcher()) {
		if node.Kind() == ast.IdentKind && node.AsIdent() == "self" {
			parent, _ := node.Parent()
			p.reads[selectedField(parent)] = true
		} else if path := pathOf(node); path != "" {
			p.paths[node.ID()] = path
		}
	}
	p.checkpoints = addCheckpoints(checked.NativeRep())
	if p.Program, err = env.Program(checked, cel.CustomDecorator(p.checkpoints.decorate)); err != nil {
		return nil, fmt.Errorf("compiling CEL: %w", err)
	}
	return p, nil
}

// selectedField returns the name of the field that node selects, as in x.name, x.?name or x["name"]. It
// returns "" for any other node.
func selectedField(node ast.Expr) string {
	switch {
	case node == nil:
	case node.Kind() == ast.SelectKind:
		return node.AsSelect().FieldName()
	case node.Kind() == ast.CallKind:
		switch call := node.AsCall(); call.FunctionName() {
		case operators.Index, operators.OptIndex, operators.OptSelect:
			name, _ := call.Args()[1].AsLiteral().(types.String)
			return string(name)
		}
	}
	return ""
}

// pathOf returns a chain of selections as text, such as "self.status.phase". It returns "" for any other
// node.
func pathOf(node ast.Expr) string {
	switch node.Kind() {
	case ast.IdentKind:
		return node.AsIdent()
	case ast.SelectKind:
		if operand := pathOf(node.AsSelect().Operand()); operand != "" {
			return operand + "." + node.AsSelect().FieldName()
		}
	}
	return ""
}
