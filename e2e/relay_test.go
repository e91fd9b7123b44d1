//go:build real

package e2e

import (
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/wire"
)

// application has an outbox, and a tenant with one ordered endpoint.
type application struct {
	terminal
	database string
	db       *sql.DB
	sink     *sink
}

func newApplication(t *testing.T) *application {
	a := &application{terminal: newTerminal(t), database: must(postgres.NewDatabase())(t), sink: newSink(t)}
	a.endpoint(a.sink.URL, `"ordered":true`, longTimeout)
	a.settings["KEY_FILE"], a.settings["ADMIN_KEY"] = writeFile(t, "key", a.platformKey(wire.ScopePublish)+"\n"), ""
	a.db = must(sql.Open("pgx", a.database))(t)
	t.Cleanup(func() { _ = a.db.Close() })
	for range 2 {
		require.NoError(t, stack.Exec(t.Context(), a.database, a.run(0, "relay", "--print-schema")))
	}
	return a
}

func (a *application) relay(args ...string) *stack.Process {
	return a.start(append([]string{"relay", "--from", a.database}, args...)...)
}

const insertEvent = "INSERT INTO recapito_outbox (tenant_id, type, data) VALUES ($1, 'order.paid', $2)"

// insertNumbers adds events whose data is their number, over ten ordering keys.
func (a *application) insertNumbers(from, to int) {
	must(a.db.Exec("INSERT INTO recapito_outbox (tenant_id, type, data, ordering_key) SELECT $1, 'a', to_json(n), n % 10 FROM generate_series($2::int, $3 - 1) n", a.Tenant, from, to))(a.t)
}

func (a *application) awaitRelayed() {
	eventually(a.t, "the outbox to empty", func() bool { return count(a.t, a.db, "recapito_outbox WHERE error IS NULL") == 0 })
}

func (a *application) requireEachOnceInOrder(total int) {
	a.awaitRelayed()
	require.Len(a.t, all(a.t, a.Events(a.t.Context())), total)
	arrived := map[int64]int64{}
	for _, h := range a.sink.await(total) {
		n := h.field("data").Int()
		require.Equal(a.t, arrived[n%10], n/10)
		arrived[n%10]++
	}
}

func TestARowIsPublishedIfAndOnlyIfItCommits(t *testing.T) {
	a := newApplication(t)
	relay := a.relay()
	slow, undone := must(a.db.Begin())(t), must(a.db.Begin())(t)
	must(slow.Exec(insertEvent, a.Tenant, `{"n": 1.10, "è": "<b>"}`))(t)
	must(undone.Exec(insertEvent, a.Tenant, `"undone"`))(t)
	must(a.db.Exec(insertEvent, a.Tenant, `"overtakes"`))(t)
	require.Equal(t, "overtakes", a.sink.await(1)[0].field("data").Str)
	require.NoError(t, errors.Join(undone.Rollback(), slow.Commit()))
	require.Equal(t, `{"n": 1.10, "è": "<b>"}`, a.sink.await(2)[1].field("data").Raw)

	other := shared.tenant(t)
	must(a.db.Exec(`INSERT INTO recapito_outbox (tenant_id, type, data, event_id, labels, ordering_key, idempotency_key, deliver_at)
		VALUES ($1, 'a', jsonb_build_object('b', 1), 'own', '{"user": "u1"}', 'k', 'once', '2100-01-01 00:00Z')`, other.Tenant))(t)
	a.awaitRelayed()
	require.JSONEq(t, `{"type":"a","data":{"b":1},"id":"own","labels":{"user":"u1"},"orderingKey":"k","idempotencyKey":"once","deliverAt":"2100-01-01T00:00:00.000Z"}`,
		string(must(json.Marshal(must(other.Event(t.Context(), "own"))(t).NewEvent))(t)))
	require.Len(t, all(t, a.Events(t.Context())), 2)
	require.Zero(t, relay.Stop())
}

func TestABadRowIsSetAsideAndBlocksNothing(t *testing.T) {
	a := newApplication(t)
	a.publish("a", "1", `"id":"taken"`, `"deliverAt":"2100-01-01T00:00:00Z"`, `"orderingKey":"apart"`)
	faults := map[string]string{
		"type = 'order.*'": "^type: ", "tenant_id = ''": "^tenant_id: is required", "tenant_id = '*'": "^tenant_id: ", "event_id = 'taken'": "^event_id: .*other content",
		`labels = '{"user": 42}'`: "^labels: ", "labels = '[]'": "^labels: ", "deliver_at = 'infinity'": "^deliver_at: ", "deliver_at = '1900-01-01Z'": "^deliver_at: ",
		"data = to_json(repeat('x', 1100000))": "^data: .*1 MiB", "data = to_json(repeat('x', 20000000))": "^data: .*1 MiB", "ordering_key = repeat('k', 100000)": "^ordering_key: ",
		"data = (repeat('[', 600) || repeat(']', 600))::json": "^data: ",
	}
	reasons, good := map[int64]string{}, 0
	for fault, reason := range faults {
		var id int64
		require.NoError(t, a.db.QueryRow(insertEvent+" RETURNING id", a.Tenant, "1").Scan(&id))
		must(a.db.Exec("UPDATE recapito_outbox SET "+fault+" WHERE id = $1", id))(t)
		a.insertNumbers(good, good+10)
		reasons[id], good = reason, good+10
	}
	relay := a.relay()
	a.awaitRelayed()
	a.sink.await(good)
	require.Len(t, all(t, a.Events(t.Context())), 1+good)
	for id, want := range reasons {
		var reason string
		require.NoError(t, a.db.QueryRow("SELECT error FROM recapito_outbox WHERE id = $1", id).Scan(&reason))
		require.Regexp(t, want, reason)
	}
	awaitOutput(t, relay, "set a row aside")

	must(a.db.Exec("UPDATE recapito_outbox SET type = 'mended', error = NULL WHERE type = 'order.*'"))(t)
	require.Equal(t, "mended", a.sink.await(good + 1)[good].field("type").Str)
}

func TestRelaysThatAreKilledOrRunTogetherLoseAndDoubleNothing(t *testing.T) {
	a := newApplication(t)
	const rounds, each = 8, 150
	relays := []*stack.Process{a.relay(), a.relay()}
	for round := range rounds {
		awaitOutput(t, relays[round%2], "relaying")
		a.insertNumbers(round*each, (round+1)*each)
		time.Sleep(time.Duration(round*10) * time.Millisecond)
		relays[round%2].Kill()
		relays[round%2] = a.relay()
	}
	a.requireEachOnceInOrder(rounds * each)
}

func TestTheRelayWorksThroughAPoolerAndItsRestart(t *testing.T) {
	a := newApplication(t)
	pooler := must(postgres.Pooler())(t)
	t.Cleanup(func() { pooler.Kill() })
	a.database = strings.Replace(a.database, postgres.Address, pooler.Address, 1)
	a.relay()
	a.insertNumbers(0, 50)
	a.awaitRelayed()
	pooler.Kill()
	a.insertNumbers(50, 100)
	require.NoError(t, pooler.Start())
	a.requireEachOnceInOrder(100)
}

func TestTheRelayOutlastsWhatStandsInForRecapito(t *testing.T) {
	a := newApplication(t)
	gateway := newSink(t, func(w http.ResponseWriter, h hit) {
		switch h.number {
		case 1, 7:
			w.WriteHeader(http.StatusBadGateway)
		case 3:
			forward(httptest.NewRecorder(), h, a.URL)
			panic(http.ErrAbortHandler) // accepted, and the answer lost
		case 4, 5, 6:
			w.WriteHeader([]int{http.StatusOK, http.StatusBadRequest, http.StatusForbidden}[h.number-4])
		default:
			forward(w, h, a.URL)
		}
	})
	a.insertNumbers(0, 20)
	relay := a.relay("--url", gateway.URL)
	gateway.await(4)
	a.insertNumbers(20, 40)
	a.requireEachOnceInOrder(40)
	require.Zero(t, count(t, a.db, "recapito_outbox"))

	must(a.db.Exec("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND query LIKE '%bytes_before%' AND pid <> pg_backend_pid()"))(t)
	a.insertNumbers(40, 50)
	a.requireEachOnceInOrder(50)
	require.Contains(t, relay.Output(), "relaying again")
}

func TestARelayThatCannotWorkSaysWhy(t *testing.T) {
	a := newApplication(t)
	require.Contains(t, a.run(2, "relay"), "--from")
	require.NotContains(t, a.run(1, "relay", "--from", "postgres://user:pass%word@"), "pass%word")
	require.Contains(t, a.run(1, "relay", "--from", must(postgres.NewDatabase())(t)), "--print-schema")
	require.Contains(t, a.run(1, "relay", "--from", a.database, "--key", "a-key-that-nobody-ever-made"), "unknown")
	require.Contains(t, a.run(1, "relay", "--from", a.database, "--key", a.platformKey(wire.ScopeRead)), "events:publish")
	require.Contains(t, a.run(2, "relay", "--from", a.database, "--tenant", "one"), "leave --tenant out")
	require.Contains(t, a.run(1, "relay", "--from", a.database+"&schema=public"), "search_path")
	name := strings.ToLower("r" + rand.Text())
	must(a.db.Exec("CREATE DATABASE " + name + " ENCODING SQL_ASCII LOCALE 'C' TEMPLATE template0"))(t)
	require.Contains(t, a.run(1, "relay", "--from", a.database+"&dbname="+name), "must be UTF8")
	require.NoError(t, stack.Exec(t.Context(), a.database, "CREATE ROLE "+name+" LOGIN; GRANT ALL ON recapito_outbox TO "+name+"; ALTER TABLE recapito_outbox ENABLE ROW LEVEL SECURITY"))
	require.Contains(t, a.run(1, "relay", "--from", a.database+"&user="+name), "row-level security")

	a.relay("--key", a.withScopes(wire.ScopePublish).Key)
	must(a.db.Exec(insertEvent, "another", "1"))(t)
	a.insertNumbers(0, 1)
	a.requireEachOnceInOrder(1)
	require.Equal(t, 1, count(t, a.db, "recapito_outbox WHERE error LIKE 'tenant_id: %'"))
}
