// Package filter evaluates endpoints' CEL filters. The result, and whether a filter is over its
// limits, depend only on the filter and the event: never on a clock or on the machine.
package filter

import (
	"context"
	"fmt"
	"sync"

	"cel.dev/cel-go/cel"
	celast "cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/ext"
	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	maxBytes = 4096
	maxCost  = 100_000
	// interruptEvery is how many turns of a loop may pass before a context that has ended is noticed.
	interruptEvery = 16
)

// CEL charges for a call after it has run, and one of these can take gigabytes.
var unboundedFunctions = []string{"replace", "join", "format", "split"}

var environment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		cel.Variable("event.type", cel.StringType),
		cel.Variable("labels", cel.MapType(cel.StringType, cel.StringType)),
		cel.Variable("data", cel.DynType),
		cel.CrossTypeNumericComparisons(true), cel.OptionalTypes(), cel.ParserRecursionLimit(64),
		cel.ASTValidators(cel.ValidateRegexLiterals()), ext.Strings(),
	)
})

// A tenant's endpoints are all read again when one changes; its filters need not be compiled again.
var compiled, _ = lru.New[string, cel.Program](4096)

// Check says what is wrong with a filter, in words that follow its field's name.
func Check(source string) error {
	_, err := compile(source)
	return err
}

func compile(source string) (cel.Program, error) {
	if program, ok := compiled.Get(source); ok {
		return program, nil
	}
	if len(source) > maxBytes {
		return nil, fmt.Errorf("is %d bytes; the limit is %d", len(source), maxBytes)
	}
	env, err := environment()
	if err != nil {
		return nil, err
	}
	ast, issues := env.Compile(source)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, fmt.Errorf("is not valid CEL at line %d, column %d: %s", first.Location.Line(), first.Location.Column()+1, first.Message)
	}
	for _, name := range unboundedFunctions {
		if len(celast.MatchDescendants(celast.NavigateAST(ast.NativeRep()), celast.FunctionMatcher(name))) > 0 {
			return nil, fmt.Errorf("uses %s(), whose cost has no bound; use contains(), startsWith() or matches()", name)
		}
	}
	if result := ast.OutputType(); !result.IsExactType(cel.BoolType) && !result.IsExactType(cel.DynType) {
		return nil, fmt.Errorf("gives a %s; it must give true or false", result)
	}
	program, err := env.Program(ast, cel.CustomDecoratorV2(mixNumbers(env)), cel.CustomDecoratorV2(meterWork(ast.NativeRep())),
		cel.CostLimit(maxCost), cel.InterruptCheckFrequency(interruptEvery), cel.EvalOptions(cel.OptOptimize))
	if err == nil {
		compiled.Add(source, program)
	}
	return program, err
}

// Passes evaluates a filter. If ctx has ended, an error says nothing about the event.
func (in *Input) Passes(ctx context.Context, source string) (bool, error) {
	if err := ctx.Err(); err != nil {
		return false, err
	}
	program, err := compile(source)
	if err != nil {
		return false, fmt.Errorf("the filter %w", err)
	}
	in.meter = meter{work: in.spent}
	result, _, err := program.ContextEval(ctx, in)
	if err != nil {
		return false, err
	}
	passes, ok := result.Value().(bool)
	if !ok {
		return false, fmt.Errorf("the filter gave a %s, not true or false", result.Type().TypeName())
	}
	return passes, nil
}
