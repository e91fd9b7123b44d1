package filter

import (
	"fmt"
	"regexp/syntax"
	"slices"
	"strings"

	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"
)

// CEL's own cost counts a call after it has run, and counts most calls on data as one, whatever their
// size. So work is counted too, before each call. Its unit is about a byte read.
const (
	maxWork = 1 << 30

	nodeWork     = 8    // a part of a loop's body, in each turn
	compareWork  = 16   // one value against another
	elementWork  = 32   // an element of a list or map that is looked into
	copyWork     = 64   // a byte or an element that + keeps in memory
	sortWork     = 256  // a key of a map that a loop goes over
	matchWork    = 4    // a byte against an instruction of a regular expression
	compileWork  = 4096 // a byte or an instruction of one that comes from the event
	timeZoneWork = 8192 // reading a zone's rules
)

// meter counts one evaluation's work.
type meter struct {
	work int
	// left has the first operand of each call whose second is being evaluated.
	left map[int64]ref.Val
}

// charge stops the evaluation as CEL's own limit does, so that no || can pass over it.
func (m *meter) charge(count, each int) {
	if each > 0 && count > (maxWork-m.work)/each {
		panic(interpreter.EvalCancelledError{Cause: interpreter.CostLimitExceeded, Message: "operation cancelled: work limit exceeded"})
	}
	m.work += count * each
}

func textLength(value ref.Val) int {
	switch text := value.(type) {
	case types.String:
		return len(text)
	case types.Bytes:
		return len(text)
	case *types.Optional:
		if text.HasValue() {
			return textLength(text.GetValue())
		}
	}
	return 0
}

func listLength(value ref.Val) int {
	if list, ok := value.(traits.Lister); ok {
		return int(list.Size().(types.Int))
	}
	return 0
}

// chargeWhole charges for all that a value holds, and returns how much that was.
func (m *meter) chargeWhole(value ref.Val) (work int) {
	before := m.work
	switch container := value.(type) {
	case traits.Mapper:
		m.charge(int(container.Size().(types.Int)), 4*elementWork)
		for keys := container.Iterator(); keys.HasNext() == types.True; {
			key := keys.Next()
			m.charge(textLength(key), 1)
			m.chargeWhole(container.Get(key))
		}
	case traits.Lister:
		m.charge(listLength(container), elementWork)
		for elements := container.Iterator(); elements.HasNext() == types.True; {
			m.chargeWhole(elements.Next())
		}
	case *types.Optional:
		if container.HasValue() {
			m.chargeWhole(container.GetValue())
		}
	default:
		m.charge(textLength(value)/16, 1) // texts are compared many bytes at a time
	}
	return m.work - before
}

// pairCharge charges for a call whose work depends on both operands. One that was worked out in advance may be nil.
type pairCharge func(m *meter, left, right ref.Val)

// pairChargeOf returns nil for a call that only reads each operand's text once. Literal is its second operand, if that is one.
func pairChargeOf(function string, literal ref.Val) pairCharge {
	switch function {
	case operators.Equals, operators.NotEquals:
		return func(m *meter, left, right ref.Val) {
			if _, container := left.(traits.Iterable); container || left != nil && left.Type() == types.OptionalType {
				m.chargeWhole(right)
			}
		}
	case operators.In:
		return func(m *meter, left, right ref.Val) { m.charge(listLength(right), compareWork+m.chargeWhole(left)) }
	case operators.Add:
		return func(m *meter, left, right ref.Val) {
			m.charge(textLength(left)+textLength(right)+listLength(right), copyWork)
		}
	case "indexOf", "lastIndexOf":
		return func(m *meter, left, right ref.Val) { m.charge(textLength(left), textLength(right)) }
	case "matches":
		if literal == nil {
			return chargeUnknownPattern
		}
		instructions := patternSize(literal)
		return func(m *meter, left, _ ref.Val) { m.charge(textLength(left), instructions*matchWork) }
	}
	if strings.HasPrefix(function, "get") { // getHours(zone) and its like
		return func(m *meter, _, _ ref.Val) { m.charge(1, timeZoneWork) }
	}
	return nil
}

func chargeUnknownPattern(m *meter, text, pattern ref.Val) {
	m.charge(textLength(pattern), compileWork)
	instructions := patternSize(pattern)
	m.charge(instructions, compileWork)
	m.charge(textLength(text), instructions*matchWork)
}

// patternSize is about how many instructions a regular expression has. Compiling it to find out could take the work that is to be refused.
func patternSize(pattern ref.Val) int {
	text, _ := pattern.(types.String)
	parsed, err := syntax.Parse(string(text), syntax.Perl)
	if err != nil {
		return 0 // the call reports it
	}
	return expandedSize(parsed)
}

func expandedSize(re *syntax.Regexp) int {
	size := 1
	if re.Op == syntax.OpLiteral {
		size = len(re.Rune)
	}
	for _, part := range re.Sub {
		size += expandedSize(part) * max(re.Min, re.Max, 1)
	}
	return size
}

// inOrder gives a loop a map's keys sorted. In Go's random order, a loop that ends early would have a random cost.
func (m *meter) inOrder(value ref.Val) ref.Val {
	mapper, ok := value.(traits.Mapper)
	if !ok {
		return value
	}
	m.charge(int(mapper.Size().(types.Int)), sortWork)
	var keys []ref.Val
	for all := mapper.Iterator(); all.HasNext() == types.True; {
		keys = append(keys, all.Next())
		m.charge(textLength(keys[len(keys)-1]), 1)
	}
	slices.SortFunc(keys, func(a, b ref.Val) int { return strings.Compare(sortKey(a), sortKey(b)) })
	return types.NewRefValList(types.DefaultTypeAdapter, keys)
}

func sortKey(key ref.Val) string {
	if text, ok := key.(types.String); ok {
		return string(text)
	}
	return fmt.Sprintf("\xff%T %[1]v", key) // no text has that byte
}
