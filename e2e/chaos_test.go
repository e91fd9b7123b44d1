//go:build real

package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/wire"
)

var (
	chaosSeed   = flag.Uint64("chaos.seed", 1, "seeds which process is hit, and when")
	chaosRounds = flag.Int("chaos.rounds", 1, "how often each fault is tried")
	chaosOutage = flag.Duration("chaos.outage", 4*time.Second, "how long a store stays away")
	chaosRate   = flag.Int("chaos.rate", 40, "events published each second")
	chaosTimed  = flag.Bool("chaos.timed", false, "also hold each fault to its time limits, one at a time, on an idle machine")
)

const chaosConcurrency = 20

// round is one fault, under load, on an API and three workers.
type round struct {
	*split
	t      *testing.T
	random *rand.Rand
	tenant *tenant
	// publishing is held by a fault that wants no load.
	publishing sync.RWMutex

	mu       sync.Mutex
	accepted map[string]time.Time // by delivery
	refused  int
	slowest  time.Duration
}

func (r *round) must(err error) { require.NoError(r.t, err) }

func (r *round) redisDo(args ...any) { must(r.Redis.Do(args...))(r.t) }

func (r *round) pause() {
	time.Sleep(300*time.Millisecond + time.Duration(r.random.Int64N(int64(time.Second))))
}

// endure keeps the load on for longer than recovery may take, and returns when it began.
func (r *round) endure() time.Time {
	began := time.Now()
	time.Sleep(min(*chaosOutage, 23*time.Second))
	return began
}

// outage waits, and checks that nothing floods the log or spins meanwhile.
func (r *round) outage() {
	cpu := func() (total time.Duration) {
		for _, worker := range r.workers {
			total += stack.CPUTime(worker.PID())
		}
		return total
	}
	lines, used := strings.Count(r.logs(), "level=WARN"), cpu()
	time.Sleep(*chaosOutage)
	require.Less(r.t, strings.Count(r.logs(), "level=WARN")-lines, 60+2*int(chaosOutage.Seconds()))
	share := (cpu() - used).Seconds() / chaosOutage.Seconds()
	r.t.Logf("three workers used %.1f%% of a core during the outage", 100*share)
	require.True(r.t, !*chaosTimed || share < 0.15)
}

func (r *round) publishUntil(ctx context.Context) {
	const publishers = 4
	var running sync.WaitGroup
	for range publishers {
		running.Go(func() {
			for tick := time.Tick(publishers * time.Second / time.Duration(*chaosRate)); ctx.Err() == nil; <-tick {
				r.publishing.RLock()
				started := time.Now()
				accepted, err := r.tenant.Publish(context.WithoutCancel(ctx), wire.NewEvent{Type: "load", Data: []byte("{}")})
				r.publishing.RUnlock()
				if refusal, ok := errors.AsType[*wire.Error](err); ok {
					assert.Equal(r.t, http.StatusServiceUnavailable, refusal.StatusCode)
				}
				r.mu.Lock()
				if r.slowest = max(r.slowest, time.Since(started)); err != nil {
					r.refused++
				} else {
					r.accepted[accepted.Deliveries[0].ID] = started
				}
				r.mu.Unlock()
			}
		})
	}
	running.Wait()
}

func TestChaos(t *testing.T) {
	t.Parallel()
	for number := range *chaosRounds {
		for i, f := range faults {
			t.Run(fmt.Sprintf("%s/round %d", f.name, number+1), func(t *testing.T) {
				if !*chaosTimed {
					t.Parallel()
				}
				r := &round{t: t, accepted: map[string]time.Time{}}
				if f.deploy != nil {
					r.split = f.deploy(t, 3)
				} else {
					r.split = deploySplit(t, 3, nil)
				}
				r.random, r.tenant = rand.New(rand.NewPCG(*chaosSeed, uint64(number*len(faults)+i))), r.split.tenant(t)
				r.play(f)
			})
		}
	}
}

func (r *round) play(f fault) {
	t, tn := r.t, r.tenant
	// The receiver is just slow enough that many attempts are always in flight, and each is a last attempt.
	answerTime := chaosConcurrency * time.Second / time.Duration(*chaosRate) / 2
	load, failing, flaky := newSink(t, func(http.ResponseWriter, hit) { time.Sleep(answerTime) }), failingSink(t, 500), newSink(t, failFirst(1))
	endpoint := tn.endpoint(load.URL, oneAttempt, longTimeout, `"events":["load"]`, fmt.Sprintf(`"maxConcurrency":%d`, 10*chaosConcurrency))
	tn.endpoint(failing.URL, oneAttempt, `"events":["marker"]`)
	tn.endpoint(failing.URL, longWait, `"events":["marker"]`)
	tn.endpoint(flaky.URL, `"retryDelaysMs":[6000]`, `"events":["marker"]`)
	markers := tn.publish("marker", "1").Deliveries
	tn.inTab("archived", markers[0].ID, 0)
	tn.inTab("retry", markers[1].ID, 1)
	tn.attempted(markers[2].ID, 1)

	ctx, stop := context.WithCancel(t.Context())
	var publishing sync.WaitGroup
	defer publishing.Wait()
	defer stop()
	publishing.Go(func() { r.publishUntil(ctx) })
	load.await(chaosConcurrency)
	r.pause()
	mended := f.strike(r)
	r.pause()
	stop()
	publishing.Wait()

	eventually(t, "the backlog to drain", func() bool {
		state, err := tn.Endpoint(t.Context(), endpoint.ID)
		return err == nil && state.Backlog == 0
	})
	r.compare(f, tn.log(wire.DeliveryQuery{EndpointID: endpoint.ID}), load, mended)

	retried := tn.ends(markers[2].ID, wire.Succeeded)
	require.GreaterOrEqual(t, retried.Attempts[1].StartedAt.Std().Sub(retried.Attempts[0].FinishedAt.Std()), 6*time.Second)
	tn.inTab("archived", markers[0].ID, 0)
	tn.inTab("retry", markers[1].ID, 0)
}

// compare checks the 202s against the rows, and the rows against what the receiver got.
func (r *round) compare(f fault, rows []wire.Delivery, load *sink, mended time.Time) {
	t := r.t
	requests := map[string]int{}
	for _, h := range load.got() {
		requests[h.deliveryID()]++
	}
	require.Len(t, requests, len(rows))
	accepted, recovery := len(r.accepted), time.Duration(0)
	for _, d := range rows {
		require.Equal(t, wire.Succeeded, d.Status)
		require.Equal(t, 1, d.Attempt, "no fault spends an attempt")
		require.Contains(t, []int{1, 2}, requests[d.ID])
		if at, ok := r.accepted[d.ID]; ok && d.DeliveredAt.Std().Sub(at) > time.Second {
			recovery = max(recovery, d.DeliveredAt.Std().Sub(mended))
		}
		delete(r.accepted, d.ID)
	}
	require.Empty(t, r.accepted, "accepted, and lost")
	doubled := len(load.got()) - len(rows)
	t.Logf("%d accepted, %d refused, %d doubled; slowest publish %v; at full speed after %v",
		accepted, r.refused, doubled, r.slowest.Round(time.Millisecond), recovery.Round(100*time.Millisecond))
	require.LessOrEqual(t, doubled, load.mostAtOnce())
	require.True(t, f.mayDouble || doubled == 0, "%d were doubled", doubled)
	require.True(t, f.mayRefuse || r.refused == 0, "%d were refused", r.refused)
	if *chaosTimed {
		require.Less(t, recovery, f.within)
		require.Less(t, r.slowest, 10*time.Second)
		require.True(t, f.mayRefuse || r.slowest < 250*time.Millisecond, "a publish took %v", r.slowest)
	}
}
