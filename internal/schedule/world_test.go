package schedule

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// world plays the database, the workers and the clock round a Scheduler.
type world struct {
	*Scheduler
	t         require.TestingT
	now       time.Time
	endpoints map[webhook.ID]*webhook.Endpoint
	rows      map[webhook.ID][]protocol.Candidate // the unfinished ones that wait behind no other, by endpoint
	turns     map[string][]protocol.Candidate     // each ordering group, in order
	flying    []*Released
	sent      map[webhook.ID][]time.Time
	wakeAt    time.Time
}

func newWorld(t require.TestingT, concurrency int) *world {
	w := &world{
		Scheduler: New(), t: t, now: time.Unix(1_800_000_000, 0),
		endpoints: map[webhook.ID]*webhook.Endpoint{}, rows: map[webhook.ID][]protocol.Candidate{}, sent: map[webhook.ID][]time.Time{},
		turns: map[string][]protocol.Candidate{},
	}
	w.SetCapacity(Load{Attempts: concurrency, Bytes: WorkerBytes}, 64)
	return w
}

func (w *world) endpoint(tenant string, settings wire.EndpointSettings) webhook.ID {
	e := &webhook.Endpoint{Key: webhook.NewID(), Tenant: tenant, Version: 1, Settings: settings}
	w.endpoints[e.Key] = e
	return e.Key
}

// store adds rows without telling the scheduler. With an ordering key, they join its group.
func (w *world) store(endpoint webhook.ID, count int, dueIn time.Duration, weight int, orderingKey string) protocol.Wake {
	due := w.now.Add(dueIn).UnixMilli()
	wake := protocol.Wake{Endpoint: endpoint, DueAt: due}
	for range count {
		row := protocol.Candidate{Delivery: webhook.NewID(), DueAt: due, Weight: weight}
		if orderingKey != "" {
			row.OrderingGroup = endpoint.String() + orderingKey
			w.turns[row.OrderingGroup] = append(w.turns[row.OrderingGroup], row)
		}
		if orderingKey == "" && count <= 8 {
			wake.Deliveries = append(wake.Deliveries, row)
		}
		if len(w.turns[row.OrderingGroup]) <= 1 {
			w.show(endpoint, row)
		}
	}
	return wake
}

func (w *world) show(endpoint webhook.ID, row protocol.Candidate) {
	w.rows[endpoint] = append(w.rows[endpoint], row)
	slices.SortFunc(w.rows[endpoint], func(a, b protocol.Candidate) int { return a.Position().Compare(b.Position()) })
}

func (w *world) publish(endpoint webhook.ID, count int) {
	w.Wake(w.store(endpoint, count, 0, 100, ""), w.now)
}

func (w *world) sweep() {
	for endpoint, rows := range w.rows {
		if len(rows) > 0 {
			w.Wake(protocol.Wake{Endpoint: endpoint, DueAt: rows[0].DueAt, Version: w.endpoints[endpoint].Version}, w.now)
		}
	}
}

// release does what the leader does until it would sleep, and checks every limit.
func (w *world) release() {
	for rounds := 0; ; rounds++ {
		require.Less(w.t, rounds, 10_000, "the leader would spin")
		var loaded []webhook.EndpointHealth
		stale := w.Stale(len(w.endpoints))
		for _, key := range stale {
			loaded = append(loaded, webhook.EndpointHealth{Endpoint: w.endpoints[key]})
		}
		w.SetEndpoints(stale, loaded, w.now)
		var fetches []*Fetch
		if fetches, w.wakeAt = w.Fetches(w.now); len(fetches) == 0 {
			return
		}
		for _, fetch := range Unanswered(fetches) {
			if fetch.TestsOnly {
				continue // this world has none
			}
			for _, row := range w.rows[fetch.Endpoint] {
				if row.EndpointVersion = w.endpoints[fetch.Endpoint].Version; row.Position().Compare(fetch.After) > 0 && len(fetch.Found) < fetch.Limit {
					fetch.Found = append(fetch.Found, row)
				}
			}
		}
		for _, f := range w.Release(fetches, w.now) {
			if f.Edits < w.endpoints[f.Endpoint].Edits() { // a worker would requeue it
				w.Complete(protocol.Completion{AttemptID: f.AttemptID, Requeued: true}, w.now)
				w.Wake(protocol.Edited(w.endpoints[f.Endpoint]).Wakes[0], w.now)
				continue
			}
			w.check(f)
			w.flying, w.sent[f.Endpoint] = append(w.flying, f), append(w.sent[f.Endpoint], w.now)
		}
	}
}

func (w *world) check(next *Released) {
	var endpoint, tenant, total Load
	chains := map[*Chain]bool{}
	for _, f := range append(slices.Clone(w.flying), next) {
		require.True(w.t, f == next || f.Delivery != next.Delivery, "released twice")
		require.True(w.t, f == next || f.OrderingGroup == "" || f.OrderingGroup != next.OrderingGroup, "two of a line at once")
		if total = total.Plus(LoadOf(f.Weight)); f.Tenant == next.Tenant {
			tenant = tenant.Plus(LoadOf(f.Weight))
		}
		if f.Endpoint == next.Endpoint && !chains[f.Chain] { // a chain has one slot
			endpoint, chains[f.Chain] = endpoint.Plus(LoadOf(f.Weight)), f.Chain != nil
		}
	}
	e := w.endpoints[next.Endpoint]
	require.True(w.t, e.Active())
	require.LessOrEqual(w.t, w.rows[next.Endpoint][w.rowOf(next)].DueAt, w.now.UnixMilli(), "released early")
	require.True(w.t, endpoint.Attempts <= e.MaxConcurrency() && tenant.Attempts <= max(1, w.capacity.Attempts/2) && total.Attempts <= w.capacity.Attempts &&
		tenant.Bytes <= WorkerBytes/2 && total.Bytes <= WorkerBytes, "over a limit: %v %v %v", endpoint, tenant, total)
}

func (w *world) rowOf(f *Released) int {
	return slices.IndexFunc(w.rows[f.Endpoint], func(c protocol.Candidate) bool { return c.AttemptID == f.AttemptID })
}

// end records an attempt as the delivery's last.
func (w *world) end(f *Released, code wire.ErrorCode) {
	w.complete(f, protocol.Completion{ErrorCode: code})
}

func (w *world) complete(f *Released, how protocol.Completion) {
	how.AttemptID, how.Task = f.AttemptID, f.Task
	w.flying = slices.DeleteFunc(w.flying, func(other *Released) bool { return other == f })
	i := w.rowOf(f)
	w.rows[f.Endpoint] = slices.Delete(w.rows[f.Endpoint], i, i+1)
	w.Complete(how, w.now)
	if line := w.turns[f.OrderingGroup]; len(line) > 1 {
		w.turns[f.OrderingGroup] = line[1:]
		w.show(f.Endpoint, line[1])
		w.Wake(protocol.Wake{Endpoint: f.Endpoint, DueAt: line[1].DueAt}, w.now)
	} else {
		delete(w.turns, f.OrderingGroup)
	}
}

func (w *world) flyingTo(endpoint webhook.ID) []*Released {
	return slices.DeleteFunc(slices.Clone(w.flying), func(f *Released) bool { return f.Endpoint != endpoint })
}

func (w *world) endAll(endpoint webhook.ID, code wire.ErrorCode) {
	for _, f := range w.flyingTo(endpoint) {
		w.end(f, code)
	}
}

func (w *world) keys() []webhook.ID {
	return slices.SortedFunc(maps.Keys(w.endpoints), webhook.ID.Compare)
}

func (w *world) hang(tenants, endpointsEach int) {
	for tenant := range tenants {
		for range endpointsEach {
			w.publish(w.endpoint(fmt.Sprint("noisy-", tenant), wire.EndpointSettings{}), 200)
			w.release()
		}
	}
}
