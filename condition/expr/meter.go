package expr

import (
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"
)

// cel-go counts an operation's cost once it has run, when its memory is already taken.
// So each operand is wrapped in a call to a checkpoint, and the last of them pays for
// the operation before it runs. No expression can spell these two names.
const (
	checkpointFunction = "#checkpoint"
	meterVariable      = "#meter"
)

// nodesPerUnit is how many nodes of a loop's body cost one unit in each iteration. The calls
// in the body are charged on top of that.
const nodesPerUnit = 4

// meter counts the cost of one evaluation.
type meter struct {
	spent float64
	// operands has a slot for each checkpoint, with the value that last passed it.
	operands []ref.Val
}

// checkpoint evaluates one operand of an operation and records its value. The checkpoint of the last operand
// charges the meter for the operation, and cancels the evaluation if that exceeds the limit.
type checkpoint struct {
	interpreter.Interpretable // the operand; set when the program is planned
	id                        int64
	// The operation's operands are in the slots from first to last. This one's is slot.
	first, slot, last int
	cost              costFunc
	// flattens is set for the operands of +, which must not be trees of joined lists. See flattened.
	flattens bool
}

func (c *checkpoint) ID() int64 { return c.id }

func (c *checkpoint) Eval(activation interpreter.Activation) ref.Val {
	value := c.Interpretable.Eval(activation)
	found, _ := activation.ResolveName(meterVariable)
	m := found.(*meter)
	m.operands[c.slot] = value
	if c.slot == c.last {
		m.spent += c.cost(m.operands[c.first : c.last+1])
		if m.spent > costLimit {
			panic(interpreter.EvalCancelledError{Cause: interpreter.CostLimitExceeded}) // Eval returns it as an error.
		}
	}
	if c.flattens {
		return flattened(value)
	}
	return value
}

// flattened copies a list into a flat one, and returns any other value as it is. cel-go joins lists into a
// tree, which it would walk whole for each item.
func flattened(value ref.Val) ref.Val {
	list, isList := value.(traits.Lister)
	if !isList || isAccumulator(value) {
		return value
	}
	var items []ref.Val
	for it := list.Iterator(); it.HasNext() == types.True; {
		items = append(items, it.Next())
	}
	return types.NewRefValList(types.DefaultTypeAdapter, items)
}

// isAccumulator reports whether value is the list that map and filter append to in place.
func isAccumulator(value ref.Val) bool {
	_, mutable := value.(traits.MutableLister)
	return mutable
}

// checkpoints are those of one program, by the id of their node.
type checkpoints struct {
	byID    map[int64]*checkpoint
	firstID int64
	ast.ExprFactory
}

// addCheckpoints rewrites a checked expression in place, so that every operation is charged before it runs.
func addCheckpoints(checked *ast.AST) *checkpoints {
	c := &checkpoints{byID: map[int64]*checkpoint{}, firstID: ast.MaxID(checked) + 1, ExprFactory: ast.NewExprFactory()}
	ast.PostOrderVisit(checked.Expr(), ast.NewExprVisitor(func(node ast.Expr) {
		switch node.Kind() {
		case ast.CallKind:
			c.meterCall(node)
		case ast.ComprehensionKind:
			c.meterLoop(node)
		case ast.ListKind:
			list := node.AsList()
			node.SetKindCase(c.NewList(node.ID(), c.wrap(costOfHolding, list.Elements()...), list.OptionalIndices()))
		case ast.MapKind:
			var entries []ast.EntryExpr
			for _, e := range node.AsMap().Entries() {
				entry := e.AsMapEntry()
				pair := c.wrap(costOfHolding, entry.Key(), entry.Value())
				entries = append(entries, c.NewMapEntry(e.ID(), pair[0], pair[1], entry.IsOptional()))
			}
			node.SetKindCase(c.NewMap(node.ID(), entries))
		case ast.StructKind:
			var fields []ast.EntryExpr
			for _, e := range node.AsStruct().Fields() {
				field := e.AsStructField()
				fields = append(fields, c.NewStructField(e.ID(), field.Name(), c.wrap(costOfHolding, field.Value())[0],
					field.IsOptional()))
			}
			node.SetKindCase(c.NewStruct(node.ID(), node.AsStruct().TypeName(), fields))
		default:
		}
	}))
	return c
}

// meterCall puts the operands of a function or operator behind checkpoints.
func (c *checkpoints) meterCall(node ast.Expr) {
	call := node.AsCall()
	function, args := call.FunctionName(), call.Args()
	switch function {
	case operators.LogicalAnd, operators.LogicalOr, operators.Conditional, operators.OptSelect, "or", "orValue":
		// These only choose between values, and do not evaluate every operand.
	case operators.Index, operators.OptIndex:
		if args[1].Kind() != ast.LiteralKind {
			node.SetKindCase(c.NewCall(node.ID(), function, args[0], c.wrap(costOfHolding, args[1])[0]))
		}
	default:
		if call.IsMemberFunction() {
			operands := c.wrap(costOf(function), append([]ast.Expr{call.Target()}, args...)...)
			node.SetKindCase(c.NewMemberCall(node.ID(), function, operands[0], operands[1:]...))
			return
		}
		operands := c.wrap(costOf(function), args...)
		for _, operand := range operands {
			c.byID[operand.ID()].flattens = function == operators.Add
		}
		node.SetKindCase(c.NewCall(node.ID(), function, operands...))
	}
}

// meterLoop charges each iteration of a loop for the size of its body. The checkpoint is on the loop's
// condition.
func (c *checkpoints) meterLoop(node ast.Expr) {
	loop, nodes := node.AsComprehension(), 0
	ast.PostOrderVisit(loop.LoopStep(), ast.NewExprVisitor(func(part ast.Expr) {
		if c.byID[part.ID()] == nil {
			nodes++
		}
	}))
	loopCondition := c.wrap(func([]ref.Val) float64 { return float64(nodes) / nodesPerUnit }, loop.LoopCondition())[0]
	node.SetKindCase(c.NewComprehension(node.ID(), loop.IterRange(), loop.IterVar(), loop.AccuVar(), loop.AccuInit(),
		loopCondition, loop.LoopStep(), loop.Result()))
}

// wrap puts each operand of one operation behind a checkpoint.
func (c *checkpoints) wrap(cost costFunc, operands ...ast.Expr) []ast.Expr {
	first := len(c.byID)
	wrapped := make([]ast.Expr, len(operands))
	for i, operand := range operands {
		id := c.firstID + int64(first+i)
		c.byID[id] = &checkpoint{id: id, first: first, slot: first + i, last: first + len(operands) - 1, cost: cost}
		wrapped[i] = c.NewCall(id, checkpointFunction, operand)
	}
	return wrapped
}

// decorate replaces each call to checkpointFunction with its checkpoint, while cel-go plans the program.
func (c *checkpoints) decorate(step interpreter.Interpretable) (interpreter.Interpretable, error) {
	call, isCall := step.(interpreter.InterpretableCall)
	if !isCall || call.Function() != checkpointFunction {
		return step, nil
	}
	point := c.byID[call.ID()]
	point.Interpretable = call.Args()[0]
	return point, nil
}

func (c *checkpoints) newMeter() *meter { return &meter{operands: make([]ref.Val, len(c.byID))} }
