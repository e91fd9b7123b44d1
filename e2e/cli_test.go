package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/wire"
)

// terminal runs the CLI as a tenant.
type terminal struct {
	*tenant
	stack    *stack.Stack
	settings stack.Settings
}

func newTerminal(t *testing.T) terminal {
	tn := begin(t)
	return terminal{tn, newStack(t), stack.Settings{"URL": tn.URL, "ADMIN_KEY": tn.Key, "TENANT": tn.Tenant, "$GORACE": "atexit_sleep_ms=0"}}
}

func (term terminal) run(wantCode int, args ...string) string {
	term.t.Helper()
	output, code := runToEnd(term.t, term.stack, term.settings, args...)
	require.Equal(term.t, wantCode, code, output)
	return output
}

func (term terminal) start(args ...string) *stack.Process {
	cmd := exec.Command(binary, args...)
	cmd.Env = term.settings.Environment()
	return must(term.stack.Start(cmd))(term.t)
}

func awaitOutput(t *testing.T, p *stack.Process, text string) {
	t.Helper()
	eventually(t, fmt.Sprintf("%q to be printed", text), func() bool { return strings.Contains(p.Output(), text) })
}

func runJSON[T any](term terminal, args ...string) (value T) {
	term.t.Helper()
	require.NoError(term.t, json.Unmarshal([]byte(term.run(0, append(args, "--json")...)), &value))
	return value
}

func TestTheCLIFromEndpointToReplay(t *testing.T) {
	term := newTerminal(t)
	s := newSink(t, func(w http.ResponseWriter, h hit) {
		failFirst(4)(w, h)
		fmt.Fprint(w, "\x1b[2Jcleared")
	})
	require.Contains(t, term.run(0, "endpoints"), "No endpoints yet")
	endpoint := runJSON[wire.Endpoint](term, "endpoints", "create", s.URL, "--events", "order.*", "--set", `{"retryDelaysMs":[],"rateLimit":50}`)
	edited := runJSON[wire.Endpoint](term, "endpoints", "edit", endpoint.ID, "--description", "Orders", "--set", `{"rateLimit":null}`)
	require.Equal(t, "Orders", *edited.Description)
	require.Nil(t, edited.RateLimit)
	require.Empty(t, edited.RetryDelaysMs)
	require.Contains(t, term.run(0, "endpoints", "list"), "order.*")

	tail := term.start("deliveries", "tail", "--since", "1h")
	id := runJSON[wire.Accepted](term, "send", "order.paid", `{"total": 120}`, "--label", "store=north").Deliveries[0].ID
	term.ends(id, wire.DeadLetter)
	awaitOutput(t, tail, "dead_letter")
	require.Zero(t, tail.Stop())
	require.Contains(t, s.got()[0].body, `{"total": 120}`)
	require.Equal(t, []string{id}, idsOf(runJSON[[]wire.Delivery](term, "deliveries", "list", "--status", "dead_letter", "--label", "store=north", "--since", "7d")))
	shown := term.run(0, "deliveries", "show", id)
	require.Contains(t, shown, `\u001b[2Jcleared`)
	require.NotContains(t, shown, "\x1b")

	term.run(0, "deliveries", "retry", id)
	term.attempted(id, 2)
	term.ends(runJSON[wire.Delivery](term, "deliveries", "replay", id).ID, wire.DeadLetter)
	require.Contains(t, term.run(1, "deliveries", "replay", id), "--again")
	require.Contains(t, term.run(0, "events", "show", term.delivery(id).EventID), "dead_letter (replayed)")
	require.Contains(t, term.run(0, "deliveries", "replay", "--all"), "Deliveries replayed: 1")
	term.drained(term.delivery(id).EndpointID)
	require.Contains(t, term.run(0, "endpoints", "recover", term.delivery(id).EndpointID, "--dry-run"), "would be queued again: 1")
	require.Contains(t, term.run(0, "endpoints", "history", term.delivery(id).EndpointID), "created")
	require.Contains(t, term.run(0, "deliveries", "dismiss", "--all", "--label", "store=north"), "Deliveries dismissed: 1")
	require.Contains(t, term.run(0, "deliveries", "list", "--unresolved"), "No deliveries")
	require.Contains(t, term.run(2, "deliveries", "cancel", id, "--since", "1h"), "either an id alone")
	require.Contains(t, term.run(0, "events", "recall", term.delivery(id).EventID), "Deliveries cancelled")
	require.Contains(t, term.run(0, "events", "erase", "--all", "--label", "store=north"), "Events erased: 1")
	require.Contains(t, term.run(0, "events", "show", term.delivery(id).EventID), "erased")

	require.Contains(t, term.run(0, "endpoints", "test", endpoint.ID), "succeeded")
	broken := term.endpoint(failingSink(t, 503).URL, oneAttempt, `"isActive":false`)
	require.Contains(t, term.run(1, "endpoints", "test", broken.ID), "the test failed: the receiver answered 503")
	require.Contains(t, term.run(0, "endpoints", "recover", broken.ID), "The endpoint is off")

	key := runJSON[wire.Key](term, "keys", "create", "checkout")
	require.Contains(t, term.run(0, "keys"), key.ID)
	require.Contains(t, term.run(1, "endpoints", "list", "--key", key.Key), "lacks the scope")
	term.run(0, "keys", "revoke", key.ID)

	require.Contains(t, term.run(1, "send", "order.paid", "{total: 1}"), "not valid JSON")
	require.Contains(t, term.run(2, "deliveries", "list", "--since", "yesterday"), "--since")
	require.Contains(t, term.run(2, "send", writeFile(t, "events.json", "{}")), "--file")
	require.Contains(t, term.run(0, "send", "--help"), "Examples")
	require.Contains(t, term.run(3, "endpoints", "test", endpoint.ID, "--url", "http://"+stack.FreeAddress()), "Is the server running?")
}

func TestSendingAFileAgainDoublesNothing(t *testing.T) {
	term := newTerminal(t)
	lines := make([]string, 1500)
	for i := range lines {
		lines[i] = fmt.Sprintf(`{"type":"a","data":%d}`, i/2) // each twice, and both are wanted
	}
	events := func() int { return len(all(t, term.Events(t.Context()))) }

	lines[1200] = `{"type":"a","dta":1}`
	require.Contains(t, term.run(1, "send", writeFile(t, "events.jsonl", strings.Join(lines, "\n"))), "line 1201: dta")
	require.Equal(t, 1200, events())

	term.publish("a", "1", `"id":"taken"`)
	lines[1200], lines[1300] = `{"type":"a","data":1}`, `{"type":"a","data":2,"id":"taken"}`
	require.Contains(t, term.run(1, "send", writeFile(t, "events.jsonl", strings.Join(lines, "\n"))), "line 1301: id")
	require.Equal(t, 1301, events())

	lines[1300] = ""
	for i, saved := range []string{strings.Join(lines, "\n"), "\ufeff" + strings.Join(lines, "\r\n") + "\r\n\r\n"} {
		output := term.run(0, "send", "--file", writeFile(t, "mended.txt", saved))
		require.Contains(t, output, "Accepted 1499 events")
		require.Contains(t, output, []string{"1300 were repeats", "1499 were repeats"}[i])
		require.Equal(t, 1500, events())
	}
}

func TestFilesThatBeginAlikeAreEachSentWhole(t *testing.T) {
	term, s := newTerminal(t), newSink(t)
	term.endpoint(s.URL)
	term.settings = stack.Settings{"URL": term.URL, "KEY": term.withScopes(wire.ScopePublish).Key, "$GORACE": "atexit_sleep_ms=0"}
	stored, folder := 0, t.TempDir()
	for _, step := range []struct {
		why, name, numbers string
		repeats            int
	}{
		{"the first", "a.jsonl", "1 2", 0}, {"another name", "b.jsonl", "1 3", 0}, {"replaced", "a.jsonl", "1 4", 0}, {"again", "a.jsonl", "1 4", 2},
		{"appended to", "a.jsonl", "1 4 1", 2}, {"and again", "a.jsonl", "1 4 1 9", 3}, {"an older copy", "copies/a.jsonl", "1 4 1", 3},
		{"replaced by one like an older version", "a.jsonl", "1 4 8", 0}, {"the first again", "a.jsonl", "1 2", 2}, {"a shorter one", "a.jsonl", "1", 0},
		{"a longer one with another name", "c.jsonl", "1 3 5", 0}, {"a longer one in another folder", "south/b.jsonl", "1 3 6", 0},
		{"the same with another name", "d.jsonl", "1 3", 0},
		{"one that stops", "f.jsonl", "7 bad 8", 0}, {"another meanwhile", "g.jsonl", "7 9", 0}, {"a mended copy", "f.fixed", "7 1 8", 1}, {"mended", "f.jsonl", "7 1 8", 3},
		{"with an id", "e.jsonl", `1 6,"id":"x"`, 0}, {"with another id", "e.jsonl", `1 6,"id":"y"`, 0},
		{"piped", "-", "1 2", 0}, {"piped again", "-", "1 2", 2}, {"another piped", "-", "1 3", 0},
	} {
		var lines strings.Builder
		for number := range strings.FieldsSeq(step.numbers) {
			fmt.Fprintf(&lines, "{\"type\":\"a\",\"data\":%s}\n", number)
		}
		cmd := exec.Command(binary, "send", "--json", "--file", step.name)
		cmd.Env, cmd.Stdin, cmd.Dir = term.settings.Environment(), strings.NewReader(lines.String()), folder
		require.NoError(t, os.MkdirAll(filepath.Join(folder, filepath.Dir(step.name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(folder, step.name), []byte(lines.String()), 0o600))
		output, err := cmd.Output()
		good, _, stops := strings.Cut(step.numbers, "bad")
		require.Equal(t, stops, err != nil, step.why)
		stored += len(strings.Fields(good)) - step.repeats
		require.Equal(t, stored, len(all(t, term.Events(t.Context()))), step.why)
		require.True(t, stops || strings.Contains(string(output), fmt.Sprintf(`"repeats":%d`, step.repeats)), "%s: %s", step.why, output)
	}
	require.Len(t, s.await(stored), stored)

	file := writeFile(t, "a.jsonl", `{"type":"a","data":1}`)
	require.Contains(t, term.run(0, "send", file, "--idempotency-key", "again"), "0 were repeats")
	require.Contains(t, term.run(2, "send", file, file), "one file")
	require.Contains(t, term.run(2, "send", "--file", file, "--file", file), "one file")
}

func TestListenVerifiesDedupesAndFailsOnRequest(t *testing.T) {
	term, address := newTerminal(t), stack.FreeAddress()
	const secret = "a-secret-that-is-long-enough"
	listen := term.start("listen", "--addr", address, "--secret", "the-one-before-a-rotation", "--secret", secret, "--fail-first", "1", "--status", "503")
	require.NoError(t, listen.AwaitPort(address))

	for _, more := range []string{`"events":["order.paid"]`, `"events":["order.paid"],"isActive":false`} {
		term.endpoint("http://"+address, `"secret":"`+secret+`"`, `"retryDelaysMs":[0]`, more)
	}
	d := term.ends(term.send(), wire.Succeeded)
	require.Equal(t, 503, *d.Attempts[0].StatusCode)
	awaitOutput(t, listen, "verified  order.paid  "+d.EventID+"  -> 200")

	// A second endpoint at the same URL, backfilled, brings the same event again.
	twin := all(t, term.Endpoints(t.Context()))[0].ID
	term.patch(twin, `"isActive":true`)
	term.finish(term.Backfill(t.Context(), twin, wire.Backfill{Since: wire.Time(time.Now().Add(-time.Hour))}))
	awaitOutput(t, listen, "not handled: duplicate")

	term.endpoint("http://"+address, oneAttempt, `"events":["forged"]`)
	require.Equal(t, 401, *term.ends(term.publish("forged", "1").Deliveries[0].ID, wire.DeadLetter).StatusCode)
	awaitOutput(t, listen, "signature does not match")
	require.Zero(t, listen.Stop())
}

func TestTailShowsADeliveryThatMatchesLongAfterItsCreation(t *testing.T) {
	term := newTerminal(t)
	term.endpoint(failingSink(t, 500).URL, `"retryDelaysMs":[7000]`)
	byStatus, unresolved := term.start("deliveries", "tail", "--since", "1h", "--status", "dead_letter"), term.start("deliveries", "tail", "--since", "1h", "--unresolved")
	id := term.send()
	awaitOutput(t, byStatus, id)
	awaitOutput(t, unresolved, id)
}

func TestAFlagFromAnUnsetShellVariableIsRefused(t *testing.T) {
	term := newTerminal(t)
	for _, command := range [][]string{
		{"send", "order.paid", "--tenant"}, {"send", "order.paid", "--idempotency-key"}, {"keys", "portal", "--key"},
		{"keys", "create", "warehouse", "--endpoint"}, {"listen", "--register", "--addr", "127.0.0.1:0", "--url"},
	} {
		require.Contains(t, term.run(2, append(command, "")...), command[len(command)-1]+" is empty")
	}
	require.Contains(t, term.run(0, "keys", "list"), "No keys")
	require.Contains(t, term.run(0, "events", "list"), "No events")
}
