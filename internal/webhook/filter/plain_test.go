package filter

import (
	"strings"
	"testing"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

var (
	leaves = []string{
		"data", "data.n", "data.s", "data.l", "data.m", "data.none", "labels", "labels.a", "event.type", "1", "2.0", `"a"`, "true", "null", "[1, 2]", `{"a": 1}`,
		`timestamp("2027-01-01T00:00:00Z")`, `int("1")`,
	}
	shapes = []string{
		"(@ == @)", "(@ != @)", "(@ < @)", "(@ in @)", "(@ + @)", "(@ * @)", "(@ && @)", "(@ || @)", "!(@)", "(@ ? @ : @)", "(@)[@]", "(@)[?@]", "(@).a", "(@).?a",
		"has((@).a)", "(@).orValue(@)", "(@).hasValue()", "size(@)", "string(@)", "dyn(@)", "type(@)", "[@, @]", "{string(@): @}", "(@).matches(@)", "matches(@, @)",
		"(@).indexOf(@)", "(@).contains(@)", "(@).getHours(@)", "(@).all(x, x == @)", "(@).exists(x, @ in x)", "(@).map(x, @).size()", "(@).filter(x, @).size()",
		"(@).exists_one(x, @)", "(@).optMap(x, @)", "(@).optFlatMap(x, @)",
	}
)

func drawExpression(t *rapid.T, depth int) string {
	if depth == 0 || rapid.IntRange(0, 3).Draw(t, "stop") == 0 {
		return rapid.SampledFrom(leaves).Draw(t, "leaf")
	}
	parts := strings.Split(rapid.SampledFrom(shapes).Draw(t, "shape"), "@")
	text := parts[0]
	for _, part := range parts[1:] {
		text += drawExpression(t, depth-1) + part
	}
	return text
}

// Stored filters must go on meaning what they did. One that CEL alone cannot evaluate may now give a result.
func TestCountingWorkChangesNoResult(t *testing.T) {
	env, err := environment()
	require.NoError(t, err)
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			source := "dyn(" + drawExpression(t, 3) + ")"
			ast, issues := env.Compile(source)
			if issues.Err() != nil {
				continue
			}
			plain, err := env.Program(ast, cel.EvalOptions(cel.OptOptimize))
			if err != nil {
				continue
			}
			counting, err := compile(source)
			require.NoError(t, err, source)
			in := &Input{Type: "a", Labels: map[string]string{"a": "UTC"}, Data: []byte(`{"n":1,"s":"a","l":["a",1,["a"]],"m":{"a":{"a":true}},"a":true}`)}
			if want, _, err := plain.Eval(in); err == nil {
				got, _, err := counting.Eval(in)
				require.NoError(t, err, source)
				require.Equal(t, types.True, want.Equal(got), source)
			}
		}
	})
}
