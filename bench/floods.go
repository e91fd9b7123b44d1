package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/recapito-dev/recapito/client"
	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/wire"
)

// flood is one tenant asking the API for far more than its share.
type flood struct {
	name      string
	endpoints int
	settings  func(endpoint int) string
	send      func(r *rig)
}

func sendBatches(r *rig) {
	body := `{"events":[` + strings.Repeat(`{"type":"noise.event","data":1},`, 999) + `{"type":"noise.event","data":1}]}`
	atOnce(100, func() { r.post("noisy", "/webhooks/events/batch", body) })
}

var allFloods = []flood{
	{"100 batches of 1,000 events at once, for 100 endpoints", 100, func(int) string { return wantsNoise }, sendBatches},
	{"The same, for ordered endpoints", 100, func(int) string { return wantsNoise + `,"ordered":true` }, sendBatches},
	{"200 publishes for 2,000 costly filters, each abandoned after 3 s", 2000, func(i int) string {
		return fmt.Sprintf(`%s,"filter":"data.items.exists(a, data.items.exists(b, a + b == -%d))"`, wantsNoise, i+1)
	}, func(r *rig) {
		event := wire.NewEvent{Type: "noise.event", Data: []byte(`{"items":[` + strings.Repeat("1,", 19) + "1]}")}
		impatient, cancel := context.WithTimeout(ctx, 3*time.Second)
		defer cancel()
		atOnce(200, func() { _, _ = r.once("noisy").Publish(impatient, event) })
	}},
}

// once is a client that repeats no call.
func (r *rig) once(tenant string) *client.Client {
	c := r.api(tenant)
	c.Attempts = 1
	return c
}

// post does not parse the answer, which would delay this process's own timings.
func (r *rig) post(tenant, path, body string) {
	request := must(http.NewRequestWithContext(ctx, http.MethodPost, r.url+path, strings.NewReader(body)))
	request.Header = http.Header{"Authorization": {"Bearer " + stack.AdminKey}, "X-Tenant-Id": {tenant}}
	response := must(http.DefaultClient.Do(request)) //nolint:bodyclose // it is closed below
	defer response.Body.Close()
	if must(io.Copy(io.Discard, response.Body)); response.StatusCode != http.StatusAccepted && response.StatusCode != http.StatusTooManyRequests {
		log.Panicf("a flood's request got %s", response.Status)
	}
}

func atOnce(count int, work func()) {
	var running sync.WaitGroup
	for range count {
		running.Go(work)
	}
	running.Wait()
}

func floods() {
	header("One tenant sends", "Database", "API's peak, MB", "Another tenant's publish, p50", "p99", "Its slowest of 600 KB")
	for _, f := range allFloods {
		for _, database := range []string{"PostgreSQL", "SQLite"} {
			if skipped(database) {
				continue
			}
			var peak []int
			var p50, p99, slowest []float64
			for range *rounds {
				peakMB, small, large := f.measure(database)
				peak, slowest = append(peak, peakMB), append(slowest, milliseconds(slices.Max(large)))
				p50, p99 = append(p50, milliseconds(median(small))), append(p99, milliseconds(percentile(small, 99)))
			}
			row("%s | %s | %d | %.0f ms | %.0f ms (%.0f to %.0f) | %.0f ms", f.name, database, slices.Max(peak),
				median(p50), median(p99), slices.Min(p99), slices.Max(p99), median(slowest))
		}
	}
}

func (f flood) measure(database string) (peakMB int, small, large []time.Duration) {
	r := newRig()
	defer r.close()
	if database == "SQLite" {
		server := must(r.Recapito(binary, "serve", stack.Settings{"DATA_DIR": filepath.Join(r.Dir, "data")}))
		r.senders, r.url = []*stack.Process{server.Process}, server.URL
	} else {
		r.withStores().withRecapito(1)
	}
	for i := range f.endpoints {
		r.endpoint("noisy", r.sink.url, f.settings(i))
	}
	r.endpoint("tenant0", r.sink.url, wantsNoise)
	warmUp, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	r.timePublishes(warmUp, 1<<10, 20*time.Millisecond)

	flooding, stop := context.WithCancel(ctx)
	var neighbour sync.WaitGroup
	neighbour.Go(func() { small = r.timePublishes(flooding, 1<<10, 20*time.Millisecond) })
	neighbour.Go(func() { large = r.timePublishes(flooding, 600_000, time.Second) })
	f.send(r)
	time.Sleep(2 * time.Second) // what was abandoned must not go on
	stop()
	neighbour.Wait()
	return stack.PeakMB(r.senders[len(r.senders)-1].PID()), small, large
}

// timePublishes starts one at each tick, whether or not the last has been answered.
func (r *rig) timePublishes(until context.Context, size int, every time.Duration) (times []time.Duration) {
	event := wire.NewEvent{Type: "noise.event", Data: []byte("{" + orderFields(size) + "}")}
	var mu sync.Mutex
	var running sync.WaitGroup
	for tick := time.Tick(every); until.Err() == nil; <-tick {
		running.Go(func() {
			started := time.Now()
			must(r.once("tenant0").Publish(ctx, event))
			mu.Lock()
			defer mu.Unlock()
			times = append(times, time.Since(started))
		})
	}
	running.Wait()
	return times
}
