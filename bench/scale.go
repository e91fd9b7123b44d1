package main

import (
	"flag"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize/english"
	"golang.org/x/sync/errgroup"

	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/wire"
)

var steadyFor = flag.Duration("steady", 20*time.Minute, "how long the steady load lasts")

// shareOfACore is what some processes use while work runs, in percent.
func shareOfACore(work func(), pids ...[]int) (shares []float64) {
	started, before := time.Now(), make([]time.Duration, len(pids))
	for i, group := range pids {
		before[i] = cpuTime(group...)
	}
	work()
	for i, group := range pids {
		shares = append(shares, 100*(cpuTime(group...)-before[i]).Seconds()/time.Since(started).Seconds())
	}
	return shares
}

// spreadRetries gives each endpoint one failed delivery, whose wait is in its URL.
func spreadRetries() {
	const tenants, each = 1000, 100
	r := newRig().withStores().withRecapito(0)
	defer r.close()
	r.endpoint("tenant0", r.sink.url)
	var setUp errgroup.Group
	setUp.SetLimit(16)
	for tenant := range tenants {
		setUp.Go(func() error {
			for i := range each {
				wait := (i*tenants + tenant) * int(time.Hour.Milliseconds()) / (tenants * each)
				r.endpoint(fmt.Sprint("down", tenant), fmt.Sprint(r.sink.url, "/fail?", wait), wantsNoise, fmt.Sprintf(`"retryDelaysMs":[%d,3600000]`, wait))
			}
			return nil
		})
	}
	check(setUp.Wait())
	r.senders[0].Stop()
	r.senders = nil
	r.moveStoresAway() // only now, or setting up would take minutes
	r.withRecapito(1)
	started := time.Now()
	for tenant := range tenants {
		r.flood(fmt.Sprint("down", tenant), 1)
	}
	await("the first attempts", func() bool { return r.sink.requests.Load() >= tenants*each })
	attempted := time.Since(started)
	await("the outages", func() bool {
		time.Sleep(time.Second)
		return r.number("SELECT count(*) FROM endpoint_health WHERE in_outage") == tenants*each
	})
	noticed := time.Since(started)

	since := time.Now().UnixMilli()
	var neighbour result
	shares := shareOfACore(func() { neighbour = r.run(load{events: 4500, rate: 100}) }, []int{r.senders[0].PID()}, must(r.postgres.PIDs()))
	late := r.number(fmt.Sprintf(`SELECT percentile_disc(0.99) WITHIN GROUP (ORDER BY retry.started_at - first.finished_at - split_part(retry.url, '?', 2)::bigint)
		FROM attempts retry JOIN attempts first USING (delivery_id) WHERE retry.number = 2 AND first.number = 1 AND retry.started_at > %d`, since))
	header("All have failed after", "All outages are noticed after", "Retries are then late by, p99", "Another tenant's p50", "p99", "Worker, share of a core", "PostgreSQL", "Memory, MB")
	row("%.0f s | %.0f s | %d ms | %.1f ms | %.1f ms | %.0f%% | %.0f%% | %d",
		attempted.Seconds(), noticed.Seconds(), late, milliseconds(neighbour.p50), milliseconds(neighbour.p99), shares[0], shares[1], r.peakMB())
}

// repeatedKey has one caller repeat a publish without pause, so that nearly every shared commit has that repeat in it.
func repeatedKey() {
	r := newRig().withStores().withRecapito(1)
	defer r.close()
	r.endpoint("tenant0", r.sink.url)
	r.endpoint("repeater", r.sink.url)
	var rates, costs []float64
	for range *rounds {
		usual := r.measure(load{events: featureEvents})
		var done atomic.Bool
		var repeating sync.WaitGroup
		repeating.Go(func() {
			for !done.Load() {
				must(r.api("repeater").Publish(ctx, wire.NewEvent{ID: "same", Type: "bench.0", Data: []byte("1")}))
			}
		})
		beside := r.run(load{events: featureEvents})
		done.Store(true)
		repeating.Wait()
		rates, costs = append(rates, beside.perSecond), append(costs, usual.perSecond/beside.perSecond)
	}
	header("Another tenant's deliveries a second", "Cost, against the plain case")
	row("%.0f | %.1f", median(rates), median(costs))
}

// costs has a process lead that does nothing else.
func costs() {
	const events = 60_000
	r := newRig().withStores()
	defer r.close()
	leader := must(r.Recapito(binary, "api", r.stores()))
	await("a leader", func() bool { return strings.Contains(leader.Output(), "now leads") })
	r.withRecapito(1)
	header("CPU time and disk for each delivery, over", "API", "Worker", "Leader", "PostgreSQL", "Redis", "Disk")
	for tenant := range 1000 {
		r.endpoint(fmt.Sprint("tenant", tenant), r.sink.url)
	}
	for _, tenants := range []int{1, 1000} {
		r.run(load{events: 5000, tenants: tenants})
		const size = "SELECT pg_database_size(current_database())"
		var rate float64
		before := r.number(size)
		shares := shareOfACore(func() { rate = r.run(load{events: events, tenants: tenants}).perSecond },
			[]int{r.senders[1].PID()}, []int{r.senders[0].PID()}, []int{leader.PID()}, must(r.postgres.PIDs()), []int{r.redis.PID()})
		each := func(i int) float64 { return shares[i] / 100 / rate * 1e6 }
		row("%s | %.0f µs | %.0f µs | %.0f µs | %.0f µs | %.0f µs | %d bytes", english.Plural(tenants, "tenant", ""), each(0), each(1), each(2), each(3), each(4), (r.number(size)-before)/events)
	}
}

// steady asks for a fixed rate. A machine that cannot keep it up gives fewer, longer rows.
func steady() {
	const rate, parts = 3000, 5
	r := newRig().withStores().withRecapito(1, stack.Settings{"RETENTION": "1m"})
	defer r.close()
	for tenant := range 20 {
		r.endpoint(fmt.Sprint("tenant", tenant), r.sink.url)
	}
	header("After", "Deliveries a second", "p99", "Peak memory, MB", "Database, MB")
	for started := time.Now(); time.Since(started) < *steadyFor; {
		result := r.run(load{events: int(rate * steadyFor.Seconds() / parts), rate: rate, tenants: 20})
		row("%.1f min | %.0f | %.0f ms | %d | %d", time.Since(started).Minutes(), result.perSecond, milliseconds(result.p99),
			r.peakMB(), r.number("SELECT pg_database_size(current_database())")>>20)
	}
}
