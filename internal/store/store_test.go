package store

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/seal"
	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// The suite runs on SQLite, and with the tag "real" on PostgreSQL.

// fixture is a store with one endpoint, one worker, and a leader in its first term.
type fixture struct {
	*RunQueue
	t        *testing.T
	store    *Store
	endpoint *webhook.Endpoint
	worker   protocol.Worker
	leader   webhook.ID
	term     int64
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	sealer, err := seal.New(seal.Key{})
	require.NoError(t, err)
	s, err := openEmpty(t, sealer)
	require.NoError(t, err)
	t.Cleanup(s.Close)
	f := &fixture{RunQueue: s.RunQueue, t: t, store: s, worker: protocol.Worker{ID: webhook.NewID(), Concurrency: 8}, leader: webhook.NewID()}
	f.endpoint = f.addEndpoint("first")
	require.NoError(t, f.Heartbeat(f.ctx(), f.worker, nil, nil))
	require.True(t, f.acquire(f.leader))
	require.Empty(t, f.startTerm())
	return f
}

func (f *fixture) ctx() context.Context { return f.t.Context() }

func (f *fixture) addEndpoint(id string) *webhook.Endpoint {
	e := &webhook.Endpoint{Key: webhook.NewID(), Tenant: "acme", ID: id, Format: webhook.StoredFormat(webhook.NewID(), "", nil)}
	require.NoError(f.t, f.store.Config.CreateEndpoint(f.ctx(), e, webhook.ByAdmin))
	return e
}

func (f *fixture) acquire(leader webhook.ID) bool {
	won, err := f.AcquireLease(f.ctx(), leader, time.Hour)
	require.NoError(f.t, err)
	return won
}

func (f *fixture) startTerm(dead ...webhook.ID) (claimed []protocol.InFlight) {
	var err error
	f.term, claimed, err = f.StartTerm(f.ctx(), f.leader, dead)
	require.NoError(f.t, err)
	return claimed
}

func (f *fixture) publication(events int) *Publication {
	tenant, err := f.store.Config.Tenant(f.ctx(), "acme")
	require.NoError(f.t, err)
	p := &Publication{Tenants: Tenants{tenant.ID: tenant}}
	for range events {
		event := &webhook.Event{Key: webhook.NewID(), Tenant: "acme", Type: "a", Data: []byte("1")}
		p.Entries = append(p.Entries, &Entry{Event: event, Deliveries: []*webhook.Delivery{webhook.NewDelivery(event, f.endpoint)}})
	}
	return p
}

func (f *fixture) commit(p *Publication) []protocol.Wake {
	wakes, err := f.Publish(f.ctx(), []*Publication{p}, time.Minute)
	require.NoError(f.t, err)
	return wakes
}

func (f *fixture) publish(events int) (deliveries []webhook.ID) {
	p := f.publication(events)
	f.commit(p)
	require.NoError(f.t, p.Refused)
	for _, entry := range p.Entries {
		deliveries = append(deliveries, entry.Deliveries[0].ID)
	}
	return deliveries
}

func (f *fixture) task(deliveries ...webhook.ID) protocol.Task {
	task := protocol.Task{ID: webhook.NewID(), Term: f.term}
	for _, id := range deliveries {
		task.Attempts = append(task.Attempts, protocol.TaskAttempt{Delivery: id})
	}
	return task
}

func (f *fixture) claim(task protocol.Task) []*Row {
	rows, _, err := f.Claim(f.ctx(), task, f.worker.ID)
	require.NoError(f.t, err)
	return rows
}

func (f *fixture) succeed(task protocol.Task, row *Row) {
	outcome := webhook.Outcome{StartedAt: time.Now(), FinishedAt: time.Now(), StatusCode: 200}
	_, err := f.Record(f.ctx(), []*Record{{Task: task.ID, Worker: f.worker.ID, Delivery: &row.Delivery, Outcome: outcome, Decision: webhook.Decision{Status: wire.Succeeded}}})
	require.NoError(f.t, err)
}

func (f *fixture) count(table string) (count int) {
	require.NoError(f.t, f.db.Read(f.ctx(), "count", db.Query("SELECT count(*) FROM "+table).Into(&count)))
	return count
}

func TestALeaderThatHasLostTheLeaseCanWriteNothing(t *testing.T) {
	f, next := newFixture(t), webhook.NewID()
	require.False(t, f.acquire(next))
	require.NoError(t, f.store.AsLeader(f.leader).RunQueue.SetPaused(f.ctx(), false))
	_, err := f.RenewLease(f.ctx(), f.leader, -time.Second, true)
	require.NoError(t, err)
	require.True(t, f.acquire(next))

	_, err = f.RenewLease(f.ctx(), f.leader, time.Hour, true)
	require.ErrorIs(t, err, errLeaseLost)
	_, _, err = f.StartTerm(f.ctx(), f.leader, nil)
	require.ErrorIs(t, err, errLeaseLost)
	err = f.store.AsLeader(f.leader).RunQueue.SetPaused(f.ctx(), true)
	require.ErrorIs(t, err, errLeaseLost)
	require.False(t, IsDatabaseError(err))
	require.NoError(t, f.Resign(f.ctx(), f.leader))
	status, err := f.RenewLease(f.ctx(), next, time.Hour, true)
	require.NoError(t, err)
	require.False(t, status.Paused)
}

func TestANewTermVoidsOnlyUnclaimedTasks(t *testing.T) {
	f := newFixture(t)
	ids := f.publish(3)
	claimed, waiting := f.task(ids[0], ids[1]), f.task(ids[2])
	rows := f.claim(claimed)
	require.Len(t, rows, 2)
	require.Empty(t, f.claim(claimed), "a task is claimed once")
	f.succeed(claimed, rows[0])
	require.Equal(t, []protocol.InFlight{{AttemptID: rows[1].AttemptID(), Task: claimed.ID, Tenant: "acme", Endpoint: f.endpoint.Key, Weight: 1}}, f.startTerm())
	require.Empty(t, f.claim(waiting))
}

func TestAnAttemptIsRecordedOnceAndOnlyUnderItsClaim(t *testing.T) {
	f := newFixture(t)
	ids := f.publish(1)
	first := f.task(ids...)
	row := f.claim(first)[0]
	require.Empty(t, f.startTerm(f.worker.ID))
	f.succeed(first, row)
	require.Zero(t, f.count("attempts"))

	second := f.task(ids...)
	row = f.claim(second)[0]
	require.Equal(t, 1, row.Crashes)
	f.succeed(second, row)
	f.succeed(second, row)
	require.Equal(t, 1, f.count("attempts"))
	require.Empty(t, f.claim(f.task(ids...)))
}

func TestATaskThatEndedUnfinishedCannotBeClaimedLater(t *testing.T) {
	f := newFixture(t)
	task := f.task(f.publish(1)...)
	require.NoError(t, f.Heartbeat(f.ctx(), f.worker, nil, []webhook.ID{task.ID}))
	require.Empty(t, f.claim(task))
	require.Empty(t, f.startTerm())
}

func TestNothingIsClaimedWhilePaused(t *testing.T) {
	f := newFixture(t)
	ids := f.publish(1)
	require.NoError(t, f.SetPaused(f.ctx(), true))
	require.Empty(t, f.claim(f.task(ids...)))
	require.NoError(t, f.SetPaused(f.ctx(), false))
	require.Len(t, f.claim(f.task(ids...)), 1)
}

func TestSendsAreReservedOneGapApart(t *testing.T) {
	f := newFixture(t)
	reserve := func(count int) (time.Duration, bool) {
		wait, reserved, err := f.ReserveSends(f.ctx(), f.endpoint.Key, count, time.Hour, 150*time.Minute)
		require.NoError(t, err)
		return wait.Round(time.Hour), reserved
	}
	wait, reserved := reserve(2)
	require.True(t, reserved)
	require.Zero(t, wait)
	wait, _ = reserve(1)
	require.Equal(t, 2*time.Hour, wait)
	_, reserved = reserve(1)
	require.False(t, reserved)
}

func TestALargePublishIsWholeWhenItIsAnswered(t *testing.T) {
	f := newFixture(t)
	ids := f.publish(plannedAbove + planRows)
	require.Equal(t, len(ids), f.count("outstanding"))
	require.Zero(t, f.count("planned_deliveries"))
	request := &protocol.FetchRequest{Endpoint: f.endpoint.Key, Limit: 2}
	require.NoError(t, f.Fetch(f.ctx(), []*protocol.FetchRequest{request}))
	require.Equal(t, ids[:2], []webhook.ID{request.Found[0].Delivery, request.Found[1].Delivery})
}

func TestAPublishAgainstEditedEndpointsStoresNothing(t *testing.T) {
	f := newFixture(t)
	small, large := f.publication(1), f.publication(plannedAbove+planRows)
	f.addEndpoint("second")
	for _, p := range []*Publication{small, large} {
		require.Empty(t, f.commit(p))
		require.IsType(t, &StaleError{}, p.Refused)
	}
	require.Zero(t, f.count("events")+f.count("deliveries")+f.count("planned_deliveries"))
}

func TestADamagedRowFailsAlone(t *testing.T) {
	f := newFixture(t)
	ids, other := f.publish(4), f.addEndpoint("second")
	require.NoError(t, f.db.Write(f.ctx(), "damage rows", touchTenant("acme"),
		db.Query("UPDATE endpoints SET sealed = $2 WHERE key = $1", other.Key, []byte("rubbish")),
		db.Query("DELETE FROM events WHERE key = (SELECT event_key FROM deliveries WHERE id = $1)", ids[1]),
		db.Query("UPDATE deliveries SET format_id = id WHERE id = $1", ids[2]),
		db.Query("UPDATE events SET data = $2 WHERE key = (SELECT event_key FROM deliveries WHERE id = $1)", ids[0], []byte("\xffrubbish"))))
	endpoints, err := f.Endpoints(f.ctx(), []webhook.ID{f.endpoint.Key, other.Key})
	require.NoError(t, err)
	require.Len(t, endpoints, 2)
	for _, e := range endpoints {
		require.Equal(t, e.Endpoint.ID == "first", e.Endpoint.Active())
	}
	rows := f.claim(f.task(ids...))
	require.Len(t, rows, 4)
	for _, row := range rows {
		_, err := row.Body()
		require.Equal(t, row.ID != ids[3], err != nil)
	}
}

func TestALargeOrderedPublishIsStoredWholeAndInOrder(t *testing.T) {
	f := newFixture(t)
	p := f.publication(20_000)
	for i, entry := range p.Entries {
		entry.Event.OrderingKey, entry.Deliveries[0].Ordered = strconv.Itoa(i/17_000), true
	}
	f.commit(p)
	figures, err := f.EndpointFigures(f.ctx(), []webhook.ID{f.endpoint.Key}, NoCap)
	require.NoError(t, err)
	require.Equal(t, 20_000, figures[f.endpoint.Key].Backlog)
	fetch := &protocol.FetchRequest{Endpoint: f.endpoint.Key, Limit: 10}
	require.NoError(t, f.Fetch(f.ctx(), []*protocol.FetchRequest{fetch}))
	require.Len(t, fetch.Found, 2)
	require.ElementsMatch(t, []webhook.ID{p.Entries[0].Deliveries[0].ID, p.Entries[17_000].Deliveries[0].ID}, []webhook.ID{fetch.Found[0].Delivery, fetch.Found[1].Delivery})
}

func TestAChainedDeliveryWaitsForItsTurnAndForAPause(t *testing.T) {
	f := newFixture(t)
	p := f.publication(3)
	for _, entry := range p.Entries {
		entry.Deliveries[0].Ordered = true
	}
	f.commit(p)
	task := f.task(p.Entries[0].Deliveries[0].ID, p.Entries[1].Deliveries[0].ID, p.Entries[2].Deliveries[0].ID)
	rows := f.claim(task)
	slices.SortFunc(rows, byID)
	progress, err := f.ProgressOf(f.ctx(), rows, time.Now().Add(time.Second))
	require.NoError(t, err)
	assert.Equal(t, []Progress{{InFlight: true}, {Wait: wire.WaitOrdering}}, []Progress{progress[rows[0].ID], progress[rows[1].ID]})

	for i, paused := range []bool{false, true} {
		require.NoError(t, f.SetPaused(f.ctx(), paused))
		record := &Record{
			Task: task.ID, Worker: f.worker.ID, Delivery: &rows[i].Delivery, Next: rows[i+1],
			Outcome: webhook.Outcome{StartedAt: time.Now(), FinishedAt: time.Now(), StatusCode: 200}, Decision: webhook.Decision{Status: wire.Succeeded},
		}
		_, err := f.Record(f.ctx(), []*Record{record})
		require.NoError(t, err)
		assert.Equal(t, !paused, record.NextHolds)
	}
}

func TestAGroupsFrontComesInOrderWithItsDueTimes(t *testing.T) {
	f := newFixture(t)
	p, later := f.publication(8), time.Now().Add(time.Hour).Truncate(time.Millisecond)
	for i, entry := range p.Entries {
		entry.Event.OrderingKey, entry.Deliveries[0].Ordered = strconv.Itoa(i%2), true
	}
	p.Entries[4].Deliveries[0].DueAt = later
	f.commit(p)
	id := func(i int) webhook.ID { return p.Entries[i].Deliveries[0].ID }
	even, odd, gone := &protocol.GroupRequest{Head: id(0), Limit: 3}, &protocol.GroupRequest{Head: id(1), Limit: 10}, &protocol.GroupRequest{Head: webhook.NewID(), Limit: 10}
	require.NoError(t, f.FetchGroups(f.ctx(), []*protocol.GroupRequest{even, odd, gone}))
	require.Equal(t, []int{3, 4, 0}, []int{len(even.Found), len(odd.Found), len(gone.Found)})
	for i, c := range even.Found {
		require.Equal(t, id(2*i), c.Delivery)
	}
	require.Equal(t, later.UnixMilli(), even.Found[2].DueAt)
}

func TestAnEventWhoseDataWasEmptiedIsDamaged(t *testing.T) {
	f := newFixture(t)
	task := f.task(f.publish(1)...)
	require.NoError(t, f.db.Write(f.ctx(), "damage an event", db.Query("UPDATE events SET data = ''")))
	require.Error(t, f.claim(task)[0].Event.Damage)
}
