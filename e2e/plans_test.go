//go:build real

package e2e

import (
	"database/sql"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/wire"
)

// stopAutovacuum keeps PostgreSQL from mending the statistics by itself during a test.
func stopAutovacuum(t *testing.T, db *sql.DB, tables ...string) {
	t.Helper()
	for _, table := range tables {
		must(db.Exec("ALTER TABLE " + table + " SET (autovacuum_enabled = false)"))(t)
	}
}

// rowsRead leaves out the index entries of dead rows, whose number depends on other tests' transactions.
func rowsRead(t *testing.T, db *sql.DB) (read int) {
	require.NoError(t, db.QueryRow("SELECT sum(seq_tup_read) + (SELECT sum(idx_tup_fetch) FROM pg_stat_user_indexes) FROM pg_stat_user_tables").Scan(&read))
	return read
}

// busiestScans names where the rows were read, for a failure's message.
func busiestScans(t *testing.T, db *sql.DB) (scans string) {
	require.NoError(t, db.QueryRow(`SELECT string_agg(format('%s: %s rows in %s scans', name, rows, scans), '; ') FROM (
		SELECT relname AS name, seq_tup_read AS rows, seq_scan AS scans FROM pg_stat_user_tables
		UNION ALL SELECT indexrelname, idx_tup_fetch, idx_scan FROM pg_stat_user_indexes ORDER BY rows DESC LIMIT 6) busiest`).Scan(&scans))
	return scans
}

// An idle deployment is analysed with its work tables empty. A plan that scans them would read millions of rows here.
func TestABurstAfterAnIdleAnalyzeScansNoTable(t *testing.T) {
	t.Parallel()
	const total = 5000
	d := deploy(t, nil)
	tn, db, failing := d.tenant(t), d.sql(t), d.tenant(t)
	healthy, broken := newSink(t), failingSink(t, 500)
	endpoint := tn.endpoint(healthy.URL, `"ordered":true`, longTimeout)
	dead := failing.endpoint(broken.URL, oneAttempt, longTimeout)
	withKey := func(i int, e *wire.NewEvent) { e.OrderingKey = fmt.Sprint(i % 200) }
	tn.flood(300, withKey)
	tn.drained(endpoint.ID)
	stopAutovacuum(t, db, "outstanding", "turns", "notices", "deliveries")
	must(db.Exec("VACUUM ANALYZE"))(t)

	tn.flood(total, withKey)
	failing.flood(total)
	healthy.await(300 + total) // asking for the backlog meanwhile would read rows too
	broken.await(total)
	tn.drained(endpoint.ID)
	failing.drained(dead.ID)
	failing.patch(dead.ID, `"isActive":false`)
	require.Equal(t, total, failing.finish(failing.ReplayAll(t.Context(), wire.Selection{})).Done)
	require.Zero(t, must(failing.ReplayAll(t.Context(), wire.Selection{DryRun: true}))(t).Count)
	require.Zero(t, d.Stop()) // a connection reports its counts when it ends
	read := rowsRead(t, db)
	require.Greater(t, read, total)
	require.Less(t, read, total*80, busiestScans(t, db)) // about 40 each; one scan for each task gives 120
	require.Equal(t, 1, count(t, db, "pg_stat_user_indexes WHERE indexrelname = 'outstanding_by_status' AND idx_scan < 100"), "that index is for lists")
}

// With one endpoint in the statistics, the newest row of the table looks like a short way to any endpoint's newest.
func TestAnEndpointWithNoSuccessScansNoOtherEndpointsLog(t *testing.T) {
	t.Parallel()
	const successes, looks = 2000, 100
	d := deploy(t, nil)
	tn, db, failing := d.tenant(t), d.sql(t), d.tenant(t)
	healthy := tn.endpoint(newSink(t).URL, longTimeout)
	tn.flood(successes)
	tn.drained(healthy.ID)
	stopAutovacuum(t, db, "attempts", "deliveries")
	must(db.Exec("VACUUM ANALYZE"))(t)

	broken := failing.endpoint(failingSink(t, 500).URL, oneAttempt)
	failing.ends(failing.send(), wire.DeadLetter)
	eventually(t, "the saved failure", func() bool { return count(t, db, "endpoint_health WHERE failing_since IS NOT NULL") == 1 })
	for range looks {
		failing.state(broken.ID)
		require.Empty(t, failing.log(wire.DeliveryQuery{Status: wire.Succeeded}))
	}
	require.Zero(t, d.Stop())
	var read int
	require.NoError(t, db.QueryRow("SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 'attempts'").Scan(&read))
	require.Positive(t, read)
	require.Less(t, read, successes*looks/2, busiestScans(t, db))
}

func TestPollsAndTestsScanNoBacklog(t *testing.T) {
	t.Parallel()
	const backlog, rounds = 10_000, 100
	d := deploy(t, nil)
	tn, db := d.tenant(t), d.sql(t)
	endpoint, off := tn.endpoint("", polled, longTimeout), tn.endpoint(newSink(t).URL, `"rateLimit":0.001`)
	stopAutovacuum(t, db, "outstanding", "polls", "throttles")
	must(db.Exec("VACUUM ANALYZE"))(t)
	tn.flood(backlog)
	tn.patch(off.ID, `"isActive":false,"rateLimit":null`)
	for range rounds {
		tn.ack(endpoint.ID, polledIDs(tn.pollFor(endpoint.ID, 10))...)
		tn.ends(must(tn.TestEndpoint(t.Context(), off.ID))(t).Deliveries[0].ID, wire.Succeeded)
	}
	require.Zero(t, d.Stop())
	read := rowsRead(t, db)
	require.Greater(t, read, rounds*10)
	require.Less(t, read, backlog*rounds/4)
}

func TestALogThatOutgrowsItsStatisticsIsAnalysed(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	tn, db := d.tenant(t), d.sql(t)
	tn.endpoint(newSink(t).URL)
	tn.ends(tn.send(), wire.Succeeded)
	stopAutovacuum(t, db, "events", "deliveries", "attempts")
	must(db.Exec("ANALYZE"))(t)
	tn.flood(3000)
	eventually(t, "new statistics", func() bool {
		return count(t, db, "pg_class WHERE relname IN ('events', 'deliveries', 'attempts') AND reltuples > 100") == 3
	})
}

// An ANALYZE during the first large commit sees its pages and none of its rows. The table then need not grow to be misjudged.
func TestALogThatWasAnalysedDuringACommitIsAnalysedAgain(t *testing.T) {
	t.Parallel()
	d := deploy(t, nil)
	db := d.sql(t)
	stopAutovacuum(t, db, "event_labels")
	writer := must(db.Conn(t.Context()))(t)
	defer writer.Close()
	must(writer.ExecContext(t.Context(), "BEGIN; INSERT INTO event_labels (label, tenant, event_key) SELECT 'a:b', 'acme', gen_random_uuid() FROM generate_series(1, 3000)"))(t)
	must(db.Exec("ANALYZE event_labels"))(t)
	must(writer.ExecContext(t.Context(), "COMMIT"))(t)
	eventually(t, "new statistics", func() bool {
		must(writer.ExecContext(t.Context(), "SELECT 1 FROM event_labels LIMIT 1"))(t) // an idle session is slow to report its changes
		return count(t, db, "pg_class WHERE relname = 'event_labels' AND reltuples > 100") == 1
	})
}
