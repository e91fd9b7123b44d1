package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/tidwall/gjson"
	"golang.org/x/time/rate"

	"github.com/recapito-dev/recapito/internal/stack"
)

const isPolled = `"kind":"poll"`

func polledBy(pollers, each int) func(*rig, string) load {
	return func(r *rig, tenant string) load {
		r.startPollers(tenant, slices.Repeat([]string{r.endpoint(tenant, "", isPolled).ID}, pollers), each)
		return load{}
	}
}

// startPollers starts one for each entry of endpoints. They count what they get as the sink does.
func (r *rig) startPollers(tenant string, endpoints []string, each int) {
	polling, stop := context.WithCancel(ctx)
	connections := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: len(endpoints)}}
	var running sync.WaitGroup
	r.stopPollers = func() { stop(); running.Wait() }
	// post reads no more of the answer than it must, because the pollers share their cores with the sender.
	post := func(path, body string) gjson.Result {
		request := must(http.NewRequestWithContext(polling, http.MethodPost, r.url+"/webhooks/endpoints/"+path, strings.NewReader(body)))
		request.Header = http.Header{"Authorization": {"Bearer " + stack.AdminKey}, "X-Tenant-Id": {tenant}}
		var answer strings.Builder
		response, err := connections.Do(request)
		if err == nil {
			defer response.Body.Close()
			_, err = io.Copy(&answer, response.Body)
		}
		if polling.Err() == nil && (err != nil || response.StatusCode != http.StatusOK) {
			log.Panicf("%s: %v %s", path, err, answer.String())
		}
		return gjson.Parse(answer.String())
	}
	for _, endpoint := range endpoints {
		running.Go(func() {
			for polling.Err() == nil {
				var ids []string
				for _, polled := range post(endpoint+"/poll", fmt.Sprintf(`{"max":%d,"waitMs":60000}`, each)).Get("data").ForEach {
					r.sink.tally.Load().arrived([]byte(polled.Get("body").Raw))
					ids = append(ids, polled.Get("deliveryId").Raw)
				}
				if ids != nil {
					post(endpoint+"/ack", `{"deliveryIds":[`+strings.Join(ids, ",")+"]}")
				}
			}
		})
	}
}

func receivers() {
	if !skipped("polls") {
		header("1,000 polls wait", "Sessions of PostgreSQL in use", "Idle API, share of a core", "Publish to answer, p50", "p99", "API's peak, MB")
		waitingPolls("for one endpoint", 1)
		waitingPolls("for an endpoint each", 1000)
		fmt.Println()
	}
	if !skipped("throttled") {
		header("200 events at once, over three workers, for a receiver that takes", "All have arrived after", "Requests")
		throttled("10 a second, in bursts of up to 10", 10)
		throttled("10 a second, evenly", 1)
	}
}

func waitingPolls(name string, endpoints int) {
	const idleFor = 3 * time.Second
	r := newRig().withStores().withRecapito(1)
	defer r.close()
	var ids []string
	for i := range endpoints {
		ids = append(ids, r.endpoint("tenant0", "", isPolled, fmt.Sprintf(`"events":["bench.%d"]`, i)).ID)
	}
	r.startPollers("tenant0", slices.Repeat(ids, 1000/endpoints), 100)
	time.Sleep(idleFor)
	api, conn := r.senders[len(r.senders)-1].PID(), must(pgx.Connect(ctx, r.database))
	defer conn.Close(ctx)
	before, inUse := cpuTime(api), 0
	time.Sleep(idleFor)
	idle := cpuTime(api) - before
	check(conn.QueryRow(ctx, "SELECT count(*) - 1 FROM pg_stat_activity WHERE datname = current_database() AND state <> 'idle'").Scan(&inUse))
	paced := r.run(load{events: 1000, rate: 100, types: endpoints})
	row("%s | %d | %.1f%% | %.1f ms | %.1f ms | %d", name, inUse, 100*idle.Seconds()/idleFor.Seconds(), milliseconds(paced.p50), milliseconds(paced.p99), stack.PeakMB(api))
}

func throttled(name string, burst int) {
	const events = 200
	r := newRig().withStores().withRecapito(3)
	defer r.close()
	limiter := rate.NewLimiter(10, burst)
	var requests atomic.Int64
	r.endpoint("tenant0", r.sink.server(func(w http.ResponseWriter, request *http.Request) {
		if requests.Add(1); limiter.Allow() {
			r.sink.tally.Load().arrived(must(io.ReadAll(request.Body)))
		} else {
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}).URL)
	seconds := events / r.run(load{events: events, batch: events}).perSecond
	row("%s | %.0f s | %d", name, seconds, requests.Load())
}
