package store

import (
	"context"
	"fmt"
	"strconv"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// Leadership is the right to release deliveries, which one process has at a time. It is lost with
// its connection, so after any error it must be given up. It is not for concurrent use.
type Leadership struct {
	store *Store
	seat  *seat
}

// Lead returns nil while another process leads.
func (s *Store) Lead(ctx context.Context) (*Leadership, error) {
	seat, err := s.db.lead(ctx)
	if seat == nil {
		return nil, err
	}
	return &Leadership{store: s, seat: seat}, nil
}

// Resign lets another process lead.
func (l *Leadership) Resign() { l.seat.leave() }

// NewEpoch voids every task that no worker has claimed, and returns the attempts that are claimed.
func (l *Leadership) NewEpoch(ctx context.Context, epoch webhook.ID) ([]protocol.InFlight, error) {
	tasks := map[protocol.AttemptID]webhook.ID{}
	var attempts []protocol.AttemptID
	err := l.seat.write(ctx, lock(epochLock), query("UPDATE deployment SET epoch = $1", epoch),
		query("SELECT task, tickets FROM claims").each(func(scan scanner) error {
			var task webhook.ID
			var packed []byte
			err := scan(&task, &packed)
			for _, attempt := range unpackAttempts(packed) {
				tasks[attempt], attempts = task, append(attempts, attempt)
			}
			return err
		}))
	if err != nil {
		return nil, err
	}
	var flights []protocol.InFlight
	err = l.seat.read(ctx, bulk(`SELECT d.id, d.attempts, d.tenant, d.endpoint_key, d.weight, `+orderingGroupSQL+`
		FROM input i JOIN outstanding d ON d.id == i.id AND d.attempts = i.attempts`, attemptColumns(attempts)...).
		each(func(scan scanner) error {
			var f protocol.InFlight
			err := scan(&f.Delivery, &f.Attempts, &f.Tenant, &f.Endpoint, &f.Weight, &f.OrderingGroup)
			f.Task = tasks[f.AttemptID]
			flights = append(flights, f)
			return err
		}))
	return flights, err
}

// Endpoints returns those of the endpoints that still have a row, with their health.
func (l *Leadership) Endpoints(ctx context.Context, keys []webhook.ID) ([]webhook.EndpointHealth, error) {
	var endpoints []*webhook.Endpoint
	health := map[webhook.ID]webhook.Health{}
	err := l.seat.read(ctx, healthInto(keys, health), l.store.endpointsInto(bulk("SELECT "+endpointColumns+
		" FROM input i JOIN endpoints e ON e.key = i.key JOIN formats f ON f.id = e.format_id", ids("key", keys, itself)), &endpoints))
	loaded := make([]webhook.EndpointHealth, len(endpoints))
	for i, endpoint := range endpoints {
		loaded[i] = webhook.EndpointHealth{Endpoint: endpoint, Health: health[endpoint.Key]}
	}
	return loaded, err
}

// Fleet returns the workers, and the worker of each claimed task.
func (l *Leadership) Fleet(ctx context.Context) (workers []Worker, claims map[webhook.ID]webhook.ID, err error) {
	claims = map[webhook.ID]webhook.ID{}
	err = l.seat.read(ctx,
		query("SELECT id, concurrency, beats FROM workers").each(func(scan scanner) error {
			var w Worker
			err := scan(&w.ID, &w.Concurrency, &w.Beats)
			workers = append(workers, w)
			return err
		}),
		query("SELECT task, worker FROM claims").each(func(scan scanner) error {
			var task, worker webhook.ID
			err := scan(&task, &worker)
			claims[task] = worker
			return err
		}))
	return workers, claims, err
}

// Bury removes a dead worker with its claims.
func (l *Leadership) Bury(ctx context.Context, worker webhook.ID) error {
	var attempts []protocol.AttemptID
	if err := l.seat.write(ctx, query("DELETE FROM workers WHERE id = $1", worker),
		attemptsInto(query("DELETE FROM claims WHERE worker = $1 RETURNING tickets", worker), &attempts)); err != nil {
		return err
	}
	return l.seat.write(ctx, bulk(`UPDATE outstanding SET crashes = crashes + 1 FROM input i
		WHERE outstanding.id == i.id AND outstanding.attempts = i.attempts AND crashes < `+strconv.Itoa(SuspectAfter), attemptColumns(attempts)...))
}

// Backlogs returns the earliest due time of each endpoint that has unfinished deliveries. It
// skips from endpoint to endpoint through the index, so the length of a backlog costs nothing.
func (s *Store) Backlogs(ctx context.Context) (wakes []protocol.Wake, err error) {
	const firstAfter = "FROM outstanding WHERE due_at IS NOT NULL AND endpoint_key > %s ORDER BY endpoint_key, due_at LIMIT 1"
	err = s.db.read(ctx, query(`
		WITH RECURSIVE busy (key) AS (
			SELECT (SELECT endpoint_key `+fmt.Sprintf(firstAfter, "$1")+`)
			UNION ALL
			SELECT (SELECT endpoint_key `+fmt.Sprintf(firstAfter, "busy.key")+`) FROM busy WHERE key IS NOT NULL)
		SELECT key,
			(SELECT due_at FROM outstanding WHERE endpoint_key = busy.key AND due_at IS NOT NULL ORDER BY due_at LIMIT 1),
			coalesce((SELECT version FROM endpoints e WHERE e.key = busy.key), 0)
		FROM busy WHERE key IS NOT NULL`, firstID).each(func(scan scanner) error {
		var w protocol.Wake
		err := scan(&w.Endpoint, &w.DueAt, &w.Version)
		wakes = append(wakes, w)
		return err
	}))
	return wakes, err
}
