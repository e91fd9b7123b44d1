package main

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"sync"
	"time"

	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/wire"
)

func isolation() {
	header("Another tenant has", "A healthy endpoint's p50", "p99")
	for _, c := range []struct {
		name, path        string
		endpoints, events int
	}{
		{"nothing to send", "", 0, 0},
		{"50 hanging endpoints, with 1,000 events each", "/hang", 50, 1000},
		{"just published 200,000 events for a fast endpoint", "/", 1, 200_000},
	} {
		func() {
			r := newRig().withStores().withRecapito(1)
			defer r.close()
			r.endpoint("tenant0", r.sink.url)
			for range c.endpoints {
				r.endpoint("noisy", r.sink.url+c.path, wantsNoise)
			}
			if c.events > 0 {
				r.flood("noisy", c.events)
			}
			result := r.run(load{events: 1200, rate: 100})
			row("%s | %.1f ms | %.1f ms", c.name, milliseconds(result.p50), milliseconds(result.p99))
		}()
	}
}

func backlog() {
	const size, watch = 1_000_000, 10 * time.Second
	header("1,000,000 wait for an endpoint that", "Redis, MB", "Processes before and after, MB", "Idle worker, share of a core", "Another tenant's throughput",
		"Listing the waiting tenant's successes")
	for _, name := range []string{"hangs", "refuses connections"} {
		func() {
			// A second rig without the backlog is measured in turn with it.
			r, control := newRig().withStores().withRecapito(1), newRig().withStores().withRecapito(1)
			defer r.close()
			defer control.close()
			plain := load{events: featureEvents}
			for _, each := range []*rig{r, control} {
				each.endpoint("tenant0", each.sink.url)
				each.measure(plain)
			}
			url := r.sink.url + "/hang"
			if name != "hangs" {
				url = "http://" + stack.FreeAddress()
			}
			r.endpoint("noisy", url, wantsNoise)
			r.flood("noisy", size/10)
			before := r.peakMB()
			r.flood("noisy", size-size/10)
			time.Sleep(2 * watch)
			idle := cpuTime(r.senders[0].PID())
			time.Sleep(watch)
			idle = cpuTime(r.senders[0].PID()) - idle
			var shares []float64
			for range *rounds {
				shares = append(shares, r.run(plain).perSecond/control.run(plain).perSecond)
			}
			listing, _ := r.slowest("noisy", []string{"/webhooks/deliveries?status=succeeded"})
			redisBytes := must(strconv.Atoi(regexp.MustCompile(`used_memory_peak:(\d+)`).FindStringSubmatch(must(r.redis.Do("INFO", "memory")))[1]))
			row("%s | %d | %d, %d | %.1f%% | %.0f%% | %.0f ms",
				name, redisBytes>>20, before, r.peakMB(), 100*idle.Seconds()/watch.Seconds(), 100*median(shares), milliseconds(listing))
		}()
	}
}

// watcher is a receiver that notes when requests come, and how many at once.
type watcher struct {
	mu             sync.Mutex
	times          []time.Time
	inFlight, peak int
}

func (w *watcher) answerAfter(delay time.Duration, status int) http.HandlerFunc {
	return func(response http.ResponseWriter, _ *http.Request) {
		w.mu.Lock()
		w.times, w.inFlight, w.peak = append(w.times, time.Now()), w.inFlight+1, max(w.peak, w.inFlight+1)
		w.mu.Unlock()
		time.Sleep(delay)
		w.mu.Lock()
		w.inFlight--
		w.mu.Unlock()
		response.WriteHeader(status)
	}
}

func (w *watcher) busiestSecond() (most int) {
	for first, last := 0, 0; last < len(w.times); last++ {
		for w.times[last].Sub(w.times[first]) >= time.Second {
			first++
		}
		most = max(most, last-first+1)
	}
	return most
}

func limits() {
	r := newRig().withStores().withRecapito(3)
	defer r.close()
	watch := func(tenant string, events int, delay time.Duration, status int, settings string) *watcher {
		w := new(watcher)
		endpoint := r.endpoint(tenant, r.sink.server(w.answerAfter(delay, status)).URL, wantsNoise, settings)
		r.flood(tenant, events)
		await("the backlog", func() bool { return must(r.api(tenant).Endpoint(ctx, endpoint.ID)).Backlog == 0 })
		return w
	}
	header("Over three workers", "Seen by the receiver")
	row("`maxConcurrency` 25 | at most %d at once", watch("concurrency", 3000, 20*time.Millisecond, http.StatusOK, `"maxConcurrency":25`).peak)
	for _, rate := range []int{10, 100, 1000} {
		w := watch(fmt.Sprint("rate", rate), 6*rate, 0, http.StatusOK, fmt.Sprint(`"rateLimit":`, rate))
		row("`rateLimit` %d | %.1f a second, and %d in the busiest one", rate, float64(len(w.times)-1)/w.times[len(w.times)-1].Sub(w.times[0]).Seconds(), w.busiestSecond())
	}
	watch("fire", 50, 0, http.StatusInternalServerError, `"profile":"fire","retryOnFailure":true,"retryCount":5`)
	var late []time.Duration
	for d, err := range r.api("fire").Deliveries(ctx, wire.DeliveryQuery{}) {
		attempts := must(r.api("fire").Delivery(ctx, must(d, err).ID)).Attempts
		for i, seconds := range []time.Duration{1, 2, 4, 8, 8} {
			late = append(late, attempts[i+1].StartedAt.Std().Sub(attempts[i].FinishedAt.Std())-seconds*time.Second)
		}
	}
	row("Waits of 1, 2, 4, 8 and 8 s | %.0f to %.0f ms late", milliseconds(percentile(late, 0)), milliseconds(percentile(late, 100)))
}

func scaleOut() {
	const concurrency, tenants, answerTime = 100, 4, 250 * time.Millisecond
	header("Workers", "Deliveries a second", "Share of linear")
	var one float64
	for _, workers := range []int{1, 2, 4, 8} {
		func() {
			r := newRig().withStores().withRecapito(workers, stack.Settings{"CONCURRENCY": strconv.Itoa(concurrency)})
			defer r.close()
			r.sink.delay = answerTime
			for tenant := range tenants {
				r.endpoint(fmt.Sprint("tenant", tenant), r.sink.url, `"maxConcurrency":1000`)
			}
			l := load{events: workers * 1000, tenants: tenants, batch: 25, connections: 4}
			r.run(l)
			l.events *= 4
			rate := r.run(l).perSecond
			one = cmp.Or(one, rate)
			row("%d | %.0f | %.0f%%", workers, rate, 100*rate/one/float64(workers))
		}()
	}
}
