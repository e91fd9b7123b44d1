package main

import (
	"fmt"
	"net/url"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/recapito-dev/recapito/internal/relay"
	"github.com/recapito-dev/recapito/internal/stack"
)

// application is a database with an outbox, on the rig's PostgreSQL.
type application struct {
	*rig
	url  string
	conn *pgx.Conn
}

func (r *rig) application() application {
	own := must(url.Parse(must(r.postgres.NewDatabase())))
	a := application{rig: r, conn: must(pgx.Connect(ctx, own.String()))}
	must(a.conn.Exec(ctx, relay.Schema))
	own.Host = must(url.Parse(r.database)).Host
	a.url = own.String()
	return a
}

func (a application) close() { _ = a.conn.Close(ctx) }

func (a application) startRelay() *stack.Process {
	return a.command("", binary, "relay", "--from", a.url)
}

// drain fills the outbox, and times relays from their start until it is empty, and until every webhook has arrived.
func (a application) drain(rows, tenants, relays int) (relayed, delivered time.Duration) {
	t, fields := newTally(rows, 1), orderFields(1024)
	a.sink.tally.Store(t)
	must(a.conn.CopyFrom(ctx, pgx.Identifier{"recapito_outbox"}, []string{"tenant_id", "type", "data"}, pgx.CopyFromSlice(rows, func(i int) ([]any, error) {
		return []any{fmt.Sprint("tenant", i%tenants), "bench.0", fmt.Sprintf(`{"mark":"%s",%s}`, t.publishing(i), fields)}, nil
	})))
	started := time.Now()
	for range relays {
		defer a.startRelay().Stop()
	}
	await("the outbox to empty", func() (empty bool) {
		check(a.conn.QueryRow(ctx, "SELECT max(id) IS NULL FROM recapito_outbox").Scan(&empty))
		return empty
	})
	relayed = time.Since(started)
	_, last := t.wait()
	return relayed, last.Sub(started)
}

func outbox() {
	const rows = 50_000
	r := newRig().withStores().withRecapito(1)
	defer r.close()
	for tenant := range 100 {
		r.endpoint(fmt.Sprint("tenant", tenant), r.sink.url)
	}
	a := r.application()
	defer a.close()
	a.drain(5000, 100, 1)
	a.idleLatency()
	fmt.Println()
	header("50,000 rows wait", "Rows relayed a second", "Delivered a second")
	for _, c := range []struct {
		name            string
		tenants, relays int
	}{{"for one tenant", 1, 1}, {"for 100 tenants", 100, 1}, {"for one tenant, with two relays", 1, 2}} {
		var relayRates, deliveryRates []float64
		for range *rounds {
			relayed, delivered := a.drain(rows, c.tenants, c.relays)
			relayRates, deliveryRates = append(relayRates, rows/relayed.Seconds()), append(deliveryRates, rows/delivered.Seconds())
		}
		row("%s | %.0f | %.0f", c.name, median(relayRates), median(deliveryRates))
	}
}

func (a application) idleLatency() {
	const idleRows, idleGap = 300, 47 * time.Millisecond
	idle, t := a.startRelay(), newTally(idleRows, 1)
	a.sink.tally.Store(t)
	defer idle.Stop()
	time.Sleep(time.Second)
	used := cpuTime(idle.PID())
	for i := range idleRows {
		time.Sleep(idleGap)
		must(a.conn.Exec(ctx, "INSERT INTO recapito_outbox (tenant_id, type, data) VALUES ('tenant0', 'bench.0', $1)", `"`+t.publishing(i)+`"`))
	}
	latencies, _ := t.wait()
	header("At 20 rows a second, from INSERT to arrival, p50", "p99", "The relay's share of a core")
	row("%.0f ms | %.0f ms | %.1f%%", milliseconds(median(latencies)), milliseconds(percentile(latencies, 99)), 100*(cpuTime(idle.PID())-used).Seconds()/(idleRows*idleGap).Seconds())
}
