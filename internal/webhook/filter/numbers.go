package filter

import (
	"math"
	"slices"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/interpreter"
)

var arithmetic = []string{operators.Add, operators.Subtract, operators.Multiply, operators.Divide, operators.Modulo}

// mixNumbers lets arithmetic take a double with an integer. JSON has one kind of number, so people
// write data.total * 2, which CEL would accept when it is saved and then fail for every event.
func mixNumbers(env *cel.Env) interpreter.InterpretableDecoratorV2 {
	return func(node interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
		call, ok := node.(interpreter.InterpretableCall)
		if !ok || !slices.Contains(arithmetic, call.Function()) {
			return node, nil
		}
		name := call.Function()
		bindings, err := env.Functions()[name].Bindings()
		if err != nil {
			return nil, err
		}
		operator := bindings[0] // each of these has one, for all types
		return interpreter.NewCall(call.ID(), name, call.OverloadID(), call.Args(), func(args ...ref.Val) ref.Val {
			left, right := sameKind(name, args[0], args[1])
			if !left.Type().HasTrait(operator.OperandTrait) {
				return types.MaybeNoSuchOverloadErr(left)
			}
			return operator.Binary(left, right)
		}), nil
	}
}

func sameKind(operator string, left, right ref.Val) (ref.Val, ref.Val) {
	switch {
	case operator == operators.Modulo:
		return asIntIfWhole(left), asIntIfWhole(right)
	case left.Type() == types.DoubleType && right.Type() == types.IntType:
		return left, right.ConvertToType(types.DoubleType)
	case left.Type() == types.IntType && right.Type() == types.DoubleType:
		return left.ConvertToType(types.DoubleType), right
	}
	return left, right
}

func asIntIfWhole(value ref.Val) ref.Val {
	if number, ok := value.(types.Double); ok && float64(number) == math.Trunc(float64(number)) {
		return number.ConvertToType(types.IntType)
	}
	return value
}
