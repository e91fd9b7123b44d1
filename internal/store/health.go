package store

import (
	"context"
	"strconv"
	"time"

	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// Figures is what is measured of an endpoint.
type Figures struct {
	webhook.Health
	Backlog         int
	FilterErrors    int64
	LastFilterError string
}

// healthColumns are of endpoint_health h. The last is the end of the endpoint's newest success, if the row says that it is failing.
const healthColumns = `coalesce(h.recent, 0), coalesce(h.failures, 0), h.failing_since, h.last_success_at, coalesce(h.waiting_for, ''),
	CASE WHEN h.failing_since IS NOT NULL THEN
		(SELECT finished_at FROM attempts WHERE succeeded_for == h.endpoint_key ORDER BY succeeded_for DESC, delivery_id DESC LIMIT 1) END`

// scanHealth scans healthColumns, and then more. A leader that stopped may not have saved the success that ended a failure.
func scanHealth(scan db.Scanner, h *webhook.Health, more ...any) error {
	var success time.Time
	err := scan(append([]any{&h.Recent, &h.Failures, &h.FailingSince, &h.LastSuccessAt, &h.WaitingFor, &success}, more...)...)
	if success.After(h.FailingSince) && success.After(h.LastSuccessAt) {
		h.Observe(true, success)
	}
	return err
}

// healthInto adds an entry for each endpoint.
func healthInto(endpoints []webhook.ID, health map[webhook.ID]webhook.Health) db.Statement {
	return db.Bulk(`SELECT `+healthColumns+`, (SELECT held_until FROM throttles t WHERE t.endpoint_key = i.key), i.key
		FROM input i LEFT JOIN endpoint_health h ON h.endpoint_key == i.key`, db.IDs("key", endpoints, itself)).
		Each(func(scan db.Scanner) error {
			var key webhook.ID
			var h webhook.Health
			err := scanHealth(scan, &h, &h.HeldUntil, &key)
			health[key] = h
			return err
		})
}

// Health returns the health of each endpoint.
func (s *RunQueue) Health(ctx context.Context, endpoints []webhook.ID) (map[webhook.ID]webhook.Health, error) {
	health := map[webhook.ID]webhook.Health{}
	return health, s.db.Read(ctx, "read endpoints' health", healthInto(endpoints, health))
}

// EndpointFigures returns the figures of each endpoint, with its backlog counted up to backlogCap.
func (s *RunQueue) EndpointFigures(ctx context.Context, endpoints []webhook.ID, backlogCap int) (map[webhook.ID]Figures, error) {
	health, figures := map[webhook.ID]webhook.Health{}, map[webhook.ID]Figures{}
	err := s.db.Browse(ctx, "read endpoints' figures", healthInto(endpoints, health), db.Bulk(`
		SELECT i.key, (SELECT count(*) FROM (SELECT 1 FROM outstanding d WHERE d.endpoint_key = i.key AND d.due_at IS NOT NULL
				ORDER BY d.due_at LIMIT `+strconv.Itoa(backlogCap)+`) unfinished),
			coalesce(f.total, 0), coalesce(f.last_error, '')
		FROM input i LEFT JOIN filter_errors f ON f.endpoint_key = i.key`, db.IDs("key", endpoints, itself)).
		Each(func(scan db.Scanner) error {
			var key webhook.ID
			var f Figures
			err := scan(&key, &f.Backlog, &f.FilterErrors, &f.LastFilterError)
			f.Health = health[key]
			figures[key] = f
			return err
		}))
	return figures, err
}

// SaveHealth stores what the leader has seen of endpoints.
func (s *RunQueue) SaveHealth(ctx context.Context, changed []webhook.EndpointHealth) error {
	type row = webhook.EndpointHealth
	return s.db.WithoutSync().Write(ctx, "save endpoints' health", db.Bulk(`
		INSERT INTO endpoint_health (endpoint_key, recent, failures, failing_since, last_success_at, waiting_for)
		SELECT i.* FROM input i WHERE EXISTS (SELECT 1 FROM endpoints e WHERE e.key = i.key)
		ON CONFLICT (endpoint_key) DO UPDATE SET recent = excluded.recent, failures = excluded.failures,
			failing_since = excluded.failing_since, last_success_at = excluded.last_success_at, waiting_for = excluded.waiting_for`,
		db.IDs("key", changed, func(r row) webhook.ID { return r.Endpoint.Key }),
		db.Numbers("recent", changed, func(r row) int64 { return r.Recent }),
		db.Numbers("failures", changed, func(r row) int { return r.Failures }),
		db.Times("failing_since", changed, func(r row) time.Time { return r.FailingSince }),
		db.Times("last_success_at", changed, func(r row) time.Time { return r.LastSuccessAt }),
		db.Texts("waiting_for", changed, func(r row) wire.Wait { return r.WaitingFor })))
}
