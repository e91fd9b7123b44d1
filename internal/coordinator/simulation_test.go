package coordinator

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/seal"
	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// The simulation runs three real processes on one SQLite store and a made-up clock. A seed fixes the
// events and the faults. Go's scheduler still varies the order of what happens at one instant.
var (
	firstSeed = flag.Uint64("sim.seed", 1, "the first seed")
	seeds     = flag.Uint64("sim.seeds", 3, "how many seeds each set of faults gets")
)

const (
	loadLasts      = 45 * time.Second
	recoveryLimit  = 20 * time.Second
	maxConcurrency = 3
	rateLimit      = 5
)

type faults struct {
	name                string
	lost, late, doubled float64
	delay               time.Duration
	// strike is called every few seconds.
	strike func(*simulation)
	// givesUp says that processes die or freeze for long, which loses what is in their mailboxes.
	givesUp bool
}

func (f faults) losesMessages() bool { return f.lost > 0 || f.givesUp }

var allFaults = []faults{
	{name: "none"},
	{name: "late and doubled messages", late: 0.3, doubled: 0.3, delay: 3 * time.Second},
	{name: "lost messages and wipes", lost: 0.05, late: 0.1, doubled: 0.1, delay: time.Second, strike: (*simulation).wipe},
	{name: "restarts, pauses and short freezes", late: 0.1, doubled: 0.1, delay: 300 * time.Millisecond, strike: func(s *simulation) {
		s.restart(s.pick(), func(p *process) { p.stop(); p.stopped.Wait() })
		s.processes[s.pick()].freeze(s.upTo(2 * time.Second))
		require.NoError(s.t, s.db.RunQueue.SetPaused(s.t.Context(), true))
		time.Sleep(s.upTo(3 * time.Second))
		require.NoError(s.t, s.db.RunQueue.SetPaused(s.t.Context(), false))
	}},
	{name: "long freezes", givesUp: true, late: 0.1, doubled: 0.1, delay: time.Second, strike: func(s *simulation) {
		length := protocol.WorkerTimeout + s.upTo(4*time.Second)
		s.processes[s.pick()].freeze(length)
		time.Sleep(length)
	}},
	{name: "kills", givesUp: true, lost: 0.01, doubled: 0.1, delay: time.Second, strike: func(s *simulation) {
		s.restart(s.pick(), (*process).kill)
		time.Sleep(protocol.WorkerTimeout)
	}},
}

type simulation struct {
	*network
	t         *testing.T
	db        *store.Store
	processes []*process
	retired   []*process
	term      atomic.Int64
	// chained counts the ordered attempts whose chain went on after them.
	chained atomic.Int64
	// plan draws the events and the faults, apart from the network's draws.
	plan *rand.Rand

	seen      sync.Mutex
	requests  map[protocol.AttemptID]request
	answered  map[webhook.ID]bool
	open      map[string]int // by endpoint, and by ordering key
	lastOfKey map[string]webhook.ID
	limited   []time.Time
}

type request struct {
	by *process
	at time.Time
}

func TestSimulation(t *testing.T) {
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.DiscardHandler))
	for _, f := range allFaults {
		for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
			t.Run(fmt.Sprintf("%s/seed %d", f.name, seed), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) { simulate(t, f, seed) })
			})
		}
	}
}

func simulate(t *testing.T, f faults, seed uint64) {
	sealer, err := seal.New(seal.Key{})
	require.NoError(t, err)
	db, err := store.OpenSQLite(t.Context(), filepath.Join(t.TempDir(), "db"), sealer)
	require.NoError(t, err)
	defer db.Close()
	s := &simulation{
		t: t, db: db, plan: rand.New(rand.NewPCG(seed, 1)),
		network:  &network{faults: f, random: rand.New(rand.NewPCG(seed, 2)), listeners: map[*func(protocol.Notification)]bool{}},
		requests: map[protocol.AttemptID]request{}, answered: map[webhook.ID]bool{}, open: map[string]int{}, lastOfKey: map[string]webhook.ID{},
	}
	for _, concurrency := range []int{4, 64, 64} {
		s.processes = append(s.processes, s.start(concurrency))
	}
	api := &process{sim: s}
	api.Coordinator = New(nil, link{s.network, api})
	ctx, stop := context.WithCancel(t.Context())
	api.stop = stop
	api.stopped.Go(func() { api.SendNotifications(ctx) })
	defer func() { s.stopAll(api) }()

	time.Sleep(2 * checkEvery) // for the leader to see every worker
	firstTerm := s.term.Load()
	var accepted []webhook.ID
	var loading sync.WaitGroup
	loading.Go(func() { accepted = s.publish(api, rand.New(rand.NewPCG(seed, 3))) })
	for end := time.Now().Add(loadLasts); f.strike != nil && time.Now().Before(end); {
		time.Sleep(time.Second + time.Duration(s.plan.Int64N(int64(4*time.Second))))
		f.strike(s)
	}
	loading.Wait()
	s.awaitAll(accepted)
	if f.name == "none" {
		assert.Equal(t, firstTerm, s.term.Load(), "a rescue hid a fault of the protocol's own")
		assert.Positive(t, s.chained.Load())
	}
}

func (s *simulation) pick() int { return s.plan.IntN(len(s.processes)) }

func (s *simulation) restart(i int, end func(*process)) {
	end(s.processes[i])
	s.retired, s.processes[i] = append(s.retired, s.processes[i]), s.start(64)
}

func (s *simulation) stopAll(api *process) {
	all := slices.Concat(s.processes, s.retired, []*process{api})
	for _, p := range all {
		p.stop()
	}
	for _, p := range all {
		p.stopped.Wait()
	}
	time.Sleep(time.Minute) // for messages that are still on their way
}

// publish sends bursts of events to five endpoints, and returns the deliveries.
func (s *simulation) publish(api *process, random *rand.Rand) (accepted []webhook.ID) {
	ctx := s.t.Context()
	for id, settings := range map[string]wire.EndpointSettings{
		"slow": {MaxConcurrency: new(maxConcurrency)}, "ordered": {Ordered: new(true)}, "limited": {RateLimit: new(float64(rateLimit))}, "quick": {MaxConcurrency: new(maxConcurrency)},
		"chained": {Ordered: new(true)},
	} {
		settings.RetryDelaysMs = []int64{300, 300}
		endpoint := &webhook.Endpoint{Key: webhook.NewID(), Tenant: "acme", ID: id, Settings: settings, Format: webhook.StoredFormat(webhook.NewID(), "", nil)}
		assert.NoError(s.t, s.db.Config.CreateEndpoint(ctx, endpoint, webhook.ByAdmin))
	}
	tenant, err := s.db.Config.Tenant(ctx, "acme")
	assert.NoError(s.t, err)
	for end := time.Now().Add(loadLasts); time.Now().Before(end); time.Sleep(time.Duration(random.Int64N(int64(500 * time.Millisecond)))) {
		endpoint, p := tenant.Endpoints[random.IntN(len(tenant.Endpoints))], &store.Publication{Tenants: store.Tenants{tenant.ID: tenant}}
		for range 1 + random.IntN(map[string]int{"slow": 2, "ordered": 3, "limited": 6, "quick": 12, "chained": 12}[endpoint.ID]) {
			event := &webhook.Event{Key: webhook.NewID(), Tenant: "acme", Type: "a", Data: []byte("1"), OrderingKey: fmt.Sprint(endpoint.ID, random.IntN(3))}
			d := webhook.NewDelivery(event, endpoint)
			p.Entries, accepted = append(p.Entries, &store.Entry{Event: event, Deliveries: []*webhook.Delivery{d}}), append(accepted, d.ID)
		}
		wakes, err := s.db.RunQueue.Publish(ctx, []*store.Publication{p}, time.Minute)
		assert.NoError(s.t, errors.Join(err, p.Refused))
		api.Notify(protocol.Notification{Wakes: wakes})
	}
	return accepted
}

// awaitAll checks progress and loss: work never stands still for long, and each delivery ends as one that a receiver took.
func (s *simulation) awaitAll(accepted []webhook.ID) {
	for left, movedAt := len(accepted)+1, time.Now(); left > 0; time.Sleep(time.Second) {
		states, err := s.db.RunQueue.DeliveryStates(s.t.Context(), accepted)
		require.NoError(s.t, err)
		if len(states) < left {
			left, movedAt = len(states), time.Now()
		}
		require.Less(s.t, time.Since(movedAt), recoveryLimit, "%d deliveries stand still", left)
	}
	s.seen.Lock()
	defer s.seen.Unlock()
	require.Len(s.t, s.answered, len(accepted))
}

// receive is the receiver. It fails some first attempts.
func (s *simulation) receive(ctx context.Context, from *process, d *webhook.Delivery, endpoint *webhook.Endpoint) webhook.Outcome {
	outcome, line, limit := webhook.Outcome{StartedAt: time.Now()}, endpoint.ID, endpoint.MaxConcurrency()
	if d.Ordered {
		line, limit = d.Event.OrderingKey, 1
	}
	s.arrive(from, d, line, limit, endpoint.Settings.RateLimit != nil)
	takesMs := map[string]int{"slow": 3000, "ordered": 300, "limited": 100, "quick": 20, "chained": 20}[endpoint.ID]
	switch {
	case !loop.Sleep(ctx, s.upTo(time.Duration(takesMs)*time.Millisecond)):
		outcome.ErrorCode = wire.Network
	case d.Attempts == 0 && s.chance(0.1):
		outcome.StatusCode, outcome.ErrorCode = http.StatusInternalServerError, wire.HTTPStatus
	default:
		outcome.StatusCode = http.StatusOK
	}
	s.seen.Lock()
	defer s.seen.Unlock()
	if s.open[line]--; outcome.StatusCode == http.StatusOK {
		s.answered[d.ID] = true
	}
	outcome.FinishedAt = time.Now()
	return outcome
}

// arrive checks a request for doubles, limits and order.
func (s *simulation) arrive(from *process, d *webhook.Delivery, line string, limit int, rateLimited bool) {
	s.seen.Lock()
	defer s.seen.Unlock()
	attempt, now := protocol.AttemptID{Delivery: d.ID, Attempts: d.Attempts}, time.Now()
	if earlier, again := s.requests[attempt]; again {
		assert.True(s.t, earlier.by.givenUpSince(earlier.at), "an attempt was doubled, though its first worker lives")
	}
	s.requests[attempt] = request{from, now}
	s.open[line]++
	assert.LessOrEqual(s.t, s.open[line], limit, "too many at once to %s", d.EndpointID)
	if d.Ordered {
		assert.GreaterOrEqual(s.t, d.ID.Compare(s.lastOfKey[line]), 0, "out of order")
		s.lastOfKey[line] = d.ID
	}
	if rateLimited {
		s.limited = append(slices.DeleteFunc(s.limited, func(t time.Time) bool { return now.Sub(t) >= time.Second }), now)
		assert.LessOrEqual(s.t, len(s.limited), rateLimit+1, "over the rate")
	}
}
