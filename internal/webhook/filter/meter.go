package filter

import (
	"slices"

	celast "cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/interpreter"
)

// meterName finds the meter among an evaluation's variables. No filter can spell it.
const meterName = "@meter"

// step sees a value after it is evaluated and before it is used.
type step func(m *meter, value ref.Val) ref.Val

// metered is a node of a program, with the step that follows it.
type metered struct {
	interpreter.InterpretableV2
	then step
}

func (n metered) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	value := n.InterpretableV2.Exec(frame)
	m, _ := frame.ResolveName(meterName)
	return n.then(m.(*meter), value)
}

func (n metered) Eval(variables interpreter.Activation) ref.Val {
	return interpreter.EvalActivation(variables, n.Exec)
}

// planner chooses the steps of one filter, by the ids of its nodes.
type planner struct {
	ast   *celast.AST
	steps map[int64]step
	// computedIndexes are the a[b] whose key is no literal. CEL plans two nodes with the id of each, and the first must stay as it is.
	computedIndexes map[int64]bool
}

// meterWork makes a program count its work.
func meterWork(ast *celast.AST) interpreter.InterpretableDecoratorV2 {
	p := planner{ast: ast, steps: map[int64]step{}, computedIndexes: map[int64]bool{}}
	celast.PostOrderVisit(ast.Expr(), celast.NewExprVisitor(func(e celast.Expr) {
		switch e.Kind() {
		case celast.CallKind:
			p.planCall(e.ID(), e.AsCall())
		case celast.ComprehensionKind:
			p.planLoop(e.AsComprehension())
		case celast.MapKind:
			for _, entry := range e.AsMap().Entries() {
				p.planOperand(entry.AsMapEntry().Key(), nil)
			}
		}
	}))
	return func(node interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
		if id := node.ID(); p.computedIndexes[id] {
			delete(p.computedIndexes, id)
		} else if then := p.steps[id]; then != nil {
			return metered{node, then}, nil
		}
		return node, nil
	}
}

func (p planner) planLoop(loop celast.ComprehensionExpr) {
	if over := loop.IterRange(); over.Kind() != celast.ListKind {
		p.steps[over.ID()] = (*meter).inOrder
	}
	nodes := len(p.descendants(loop.LoopStep()))
	p.steps[loop.LoopStep().ID()] = func(m *meter, value ref.Val) ref.Val {
		m.charge(nodes, nodeWork)
		return value
	}
}

func (p planner) planCall(id int64, call celast.CallExpr) {
	operands := call.Args()
	if call.IsMemberFunction() {
		operands = append([]celast.Expr{call.Target()}, operands...)
	}
	switch call.FunctionName() {
	case operators.LogicalAnd, operators.LogicalOr, operators.Conditional, operators.OptSelect, "or", "orValue":
		return // they only pass a value on
	case operators.Index, operators.OptIndex:
		if key := operands[1]; key.Kind() != celast.LiteralKind {
			p.steps[key.ID()], p.computedIndexes[id] = readText(nil), true
		}
		return
	}
	for _, operand := range operands {
		p.planOperand(operand, nil)
	}
	if len(operands) > 1 {
		p.planPair(id, call.FunctionName(), operands[0], operands[1])
	}
}

// planPair charges as soon as both operands are known, which is before the call runs.
func (p planner) planPair(id int64, function string, left, right celast.Expr) {
	var literal ref.Val
	if right.Kind() == celast.LiteralKind {
		literal = right.AsLiteral()
	}
	charge := pairChargeOf(function, literal)
	switch {
	case charge == nil:
	case p.isWrittenOut(right):
		p.planAlways(left, func(m *meter, value ref.Val) { charge(m, value, literal) })
	default:
		p.planAlways(left, func(m *meter, value ref.Val) {
			if m.left == nil {
				m.left = map[int64]ref.Val{}
			}
			m.left[id] = value
		})
		p.planOperand(right, func(m *meter, value ref.Val) { charge(m, m.left[id], value) })
	}
}

// planOperand leaves out what is written in the filter, which is small.
func (p planner) planOperand(operand celast.Expr, more func(*meter, ref.Val)) {
	if !p.isWrittenOut(operand) {
		p.planAlways(operand, more)
	}
}

func (p planner) planAlways(operand celast.Expr, more func(*meter, ref.Val)) {
	// A step would hide these calls from CEL's optimiser, and their results are small.
	if call := operand.AsCall(); slices.Contains([]string{overloads.Matches, operators.In}, call.FunctionName()) ||
		overloads.IsTypeConversionFunction(call.FunctionName()) && call.Args()[0].Kind() == celast.LiteralKind {
		return
	}
	p.steps[operand.ID()] = readText(more)
}

// readText charges for a value's text, and then calls more, if that is given.
func readText(more func(*meter, ref.Val)) step {
	return func(m *meter, value ref.Val) ref.Val {
		if m.charge(textLength(value), 1); more != nil {
			more(m, value)
		}
		return value
	}
}

// isWrittenOut reports whether e is a literal, or a list or map of them.
func (p planner) isWrittenOut(e celast.Expr) bool {
	return !slices.ContainsFunc(p.descendants(e), func(part celast.NavigableExpr) bool {
		return !slices.Contains([]celast.ExprKind{celast.LiteralKind, celast.ListKind, celast.MapKind}, part.Kind())
	})
}

// descendants includes e itself.
func (p planner) descendants(e celast.Expr) []celast.NavigableExpr {
	return celast.MatchDescendants(celast.NavigateExpr(p.ast, e), celast.AllMatcher())
}
