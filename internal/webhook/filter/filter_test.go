package filter

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func numbered(count int, format string) string {
	parts := make([]string, count)
	for i := range parts {
		parts[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(parts, ",")
}

// large is an event's data near its limit of size.
var large = []byte(`{"text":"` + strings.Repeat("a", 500_000) + `","half":"` + strings.Repeat("a", 100_000) + `b","pattern":"` + strings.Repeat("a{999}", 2000) +
	`","list":[` + numbered(20_000, "%d") + `],"few":[` + numbered(2000, "%d") + `],"map":{` + numbered(10_000, `"k%d":1`) + `},"at":"2027-07-01T12:00:00Z"}`)

// nested repeats a step that doubles its value.
func nested(start, double string, times int, end string) string {
	return "[" + start + "]" + strings.Repeat(".map(x, "+double+")", times) + ".all(x, " + end + ")"
}

// By CEL's own cost these are cheap until they have run for seconds or hours, or have taken gigabytes.
var runaways = map[string]string{
	"size":          `data.list.all(n, size(data.text) > 0)`,
	"equal texts":   `data.list.all(n, data.text != "b")`,
	"equal lists":   `data.list.all(n, data.list == data.list)`,
	"equal maps":    `data.list.all(n, data.map == data.map)`,
	"optionals":     `data.list.all(n, data.?list == data.?list)`,
	"in":            `data.list.all(n, n in data.list)`,
	"lists in":      `data.list.all(n, data.list in [data.list])`,
	"long key":      `data.list.all(n, data.map[?data.text].orValue(1) == 1)`,
	"indexed text":  `data.list.all(n, size(data["te" + "xt"]) > 0)`,
	"map literal":   `data.list.all(n, {data.text: 1}.size() == 1)`,
	"map loop":      `data.list.all(n, data.map.exists(k, true))`,
	"free loop":     `data.list.all(n, data.list.filter(m, false) == [])`,
	"conversion":    `data.list.all(n, double(data.text) > 0.0 || true)`,
	"search":        `data.text.indexOf(data.half) < 0`,
	"pattern":       `!data.text.matches("[ab]{999}[ac]{999}d")`,
	"given pattern": `!"a".matches(data.pattern)`,
	"zones":         `data.list.all(n, [1, 2].all(i, timestamp(0).getHours("Europe/Madrid") > 0))`,
	"text doubling": nested("data.text", "x + x", 24, "true"),
	"list doubling": nested("data.list", "x + x", 24, "!(-1 in x)"),
	"deep doubling": nested("data.list", "[x, x]", 24, "x == x"),
	"mistyped":      "([1] + dyn([data.text]))" + strings.Repeat(".map(x, x + x)", 24) + ".size() > 0",
	"converted":     `data.list.all(n, string("a") != data.text && dyn("a").indexOf(data.text) < 0)`,
	"passed over":   `data.text.indexOf(data.half) < 0 || true`,
}

func TestARunawayFilterIsStoppedByALimit(t *testing.T) {
	for name, source := range runaways {
		require.NoError(t, Check(source), name)
		_, err := (&Input{Data: large, spent: maxWork - maxWork/32}).Passes(t.Context(), source)
		require.ErrorContains(t, err, "limit exceeded", name)
	}
}

func BenchmarkRunaways(b *testing.B) {
	for name, source := range runaways {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, _ = (&Input{Data: large}).Passes(b.Context(), source)
			}
		})
	}
}

func TestOrdinaryFiltersPassOnALargeEvent(t *testing.T) {
	in := &Input{Type: "order.paid", Labels: map[string]string{"store": "north"}, Data: large}
	for _, source := range []string{
		`size(data.text) > 10 && data.text.contains("aa") && data.text != "" && data.text.startsWith("a")`,
		`data.few.all(n, n >= 0)`, `data.few.all(n, n in data.few)`, `19999 in data.list`, `data.list == data.list`,
		`data.few.all(n, data.half != null)`, `data.half.matches("^.{1,1000}")`,
		`data.map.exists(k, k == "k9999")`, `data.few.all(n, data.map["k" + string(int(n))] == 1)`, `data.half.matches("^a+b$")`,
		`data.few.all(n, timestamp(data.at).getHours("Europe/Madrid") == 14)`, `data.few.map(n, n).size() == 2000`,
		`labels.store in ["north", "south"] && !event.type.matches("^x") && labels.exists(name, name == "store")`,
		`data.?missing.orValue("a") == "a" && has(data.at) && (has(data.no) ? data.no : data.map).k1 == 1`,
		`data.few[data.few[1]] == 1 && {"a": 1, 2: 3}.all(k, k != 4) && [data.few][0].size() == 2000`,
	} {
		passes, err := in.Passes(t.Context(), source)
		require.NoError(t, err, source)
		require.True(t, passes, source)
	}
}

// Whether the loop reaches the key before the limit would otherwise be luck.
func TestALoopOverAMapHasOneResult(t *testing.T) {
	data := []byte("{" + numbered(30_000, `"k%05d":1`) + "}")
	for range 10 {
		passes, err := (&Input{Data: data}).Passes(t.Context(), `data.exists(k, k == "k00100")`)
		require.NoError(t, err)
		require.True(t, passes)
		_, err = (&Input{Data: data}).Passes(t.Context(), `data.exists(k, k == "k29999")`)
		require.ErrorContains(t, err, "limit exceeded")
	}
}

func TestArithmeticTakesNumbersAsPeopleWriteThem(t *testing.T) {
	in := &Input{Data: []byte(`{"total": 60.5, "n": 7, "items": [1, 2], "big": 9007199254740993, "name": "a"}`)}
	for _, source := range []string{
		`data.total * 2 > 120`, `2 * data.total < 121.5`, `data.n + 1 == 8`, `data.n - size(data.items) == 5`, `data.n / 2 > 3.4`, `data.n % 2 == 1`,
		`int(data.n) / 2 == 3`, `data.total * 2.0 == 121.0`, `data.big - 1 == 9007199254740992`, `data.name + "b" == "ab"`, `data.items + [3] == [1, 2, 3]`,
		`timestamp(0) + duration("1h") > timestamp(0)`,
	} {
		passes, err := in.Passes(t.Context(), source)
		require.NoError(t, err, source)
		require.True(t, passes, source)
	}
	for _, source := range []string{`data.name * 2 > 0`, `data.total % 2 == 0`, `data + 1 > 0`} {
		_, err := in.Passes(t.Context(), source)
		require.ErrorContains(t, err, "no such overload", source)
	}
}

func TestAnEndedContextGivesNoResult(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := (&Input{Data: large}).Passes(ctx, "true")
	require.ErrorIs(t, err, context.Canceled)
}

func TestFiltersTellBigNumbersApart(t *testing.T) {
	for filter, want := range map[string]bool{
		`data.id == 90071992547409931`: true, `data.id == 90071992547409930`: false, `data.n == 2 && data.n * 1.5 == 3.0`: true,
		`data.?none.orValue(1) == 1`: true, `"x" in labels`: false, `data.list.exists(i, i.s.lowerAscii() == "a")`: true,
	} {
		got, err := (&Input{Data: []byte(`{"id":90071992547409931,"n":2,"list":[{"s":"A"}]}`)}).Passes(t.Context(), filter)
		require.NoError(t, err, filter)
		require.Equal(t, want, got, filter)
	}
}
