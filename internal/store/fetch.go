package store

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
)

const (
	// orderingGroupSQL tells the empty ordering key from none.
	orderingGroupSQL = "coalesce('k' || d.ordering_key, '')"
	fetchInPostgres  = `SELECT i.key, e.version, n.* FROM input i JOIN endpoints e ON e.key = i.key CROSS JOIN LATERAL
		(SELECT d.id, d.attempts, d.due_at, d.weight, ` + orderingGroupSQL + ` FROM outstanding d
		WHERE d.endpoint_key = i.key AND (d.due_at, d.id) > (i.due_at, i.id) AND d.due_at < ` + behindAnotherSQL + ` ORDER BY d.due_at, d.id LIMIT i.wanted) n`
	fetchInSQLite = `SELECT ?1, (SELECT version FROM endpoints WHERE key = ?1), id, attempts, due_at, weight, ` + orderingGroupSQL + ` FROM outstanding d
		WHERE endpoint_key = ?1 AND (due_at, id) > (?2, ?3) AND due_at < ` + behindAnotherSQL + " ORDER BY due_at, id LIMIT ?4"

	// These name no order and compare no bare due_at, so that only the index of tests can serve them.
	isWaitingTest   = "d.type = '" + webhook.TypeTest + "' AND d.status = 'pending' AND coalesce(d.due_at, 0) < " + behindAnotherSQL
	testsInPostgres = `SELECT i.key, e.version, n.* FROM input i JOIN endpoints e ON e.key = i.key CROSS JOIN LATERAL
		(SELECT d.id, d.attempts, d.due_at, d.weight, ` + orderingGroupSQL + ` FROM outstanding d WHERE d.endpoint_key = i.key AND ` + isWaitingTest + " LIMIT i.wanted) n"
	testsInSQLite = `SELECT ?1, (SELECT version FROM endpoints WHERE key = ?1), id, attempts, due_at, weight, ` + orderingGroupSQL + `
		FROM outstanding d INDEXED BY outstanding_tests WHERE endpoint_key = ?1 AND ` + isWaitingTest + " LIMIT ?4"
)

// Fetch answers each request with its endpoint's next deliveries, due or not.
func (s *RunQueue) Fetch(ctx context.Context, requests []*protocol.FetchRequest) error {
	if len(requests) == 0 {
		return nil
	}
	byEndpoint, byKind := make(map[webhook.ID]*protocol.FetchRequest, len(requests)), map[bool][]*protocol.FetchRequest{}
	for _, request := range requests {
		byEndpoint[request.Endpoint], byKind[request.TestsOnly] = request, append(byKind[request.TestsOnly], request)
	}
	var endpoint webhook.ID
	var c protocol.Candidate
	found := func(scan db.Scanner) error {
		if err := scan(&endpoint, &c.EndpointVersion, &c.Delivery, &c.Attempts, &c.DueAt, &c.Weight, &c.OrderingGroup); err != nil {
			return err
		}
		byEndpoint[endpoint].Found = append(byEndpoint[endpoint].Found, c)
		return nil
	}
	all, tests := fetchInSQLite, testsInSQLite
	if s.db.IsPostgres() {
		all, tests = fetchInPostgres, testsInPostgres
	}
	err := s.db.ForControl().Read(ctx, "fetch due deliveries", overRequests(all, byKind[false]).Each(found), overRequests(tests, byKind[true]).Each(found))
	for _, request := range requests {
		slices.SortFunc(request.Found, func(a, b protocol.Candidate) int { return a.Position().Compare(b.Position()) })
	}
	return err
}

func overRequests(sql string, requests []*protocol.FetchRequest) db.Statement {
	type row = *protocol.FetchRequest
	return db.Bulk(sql,
		db.IDs("key", requests, func(r row) webhook.ID { return r.Endpoint }),
		db.Numbers("due_at", requests, func(r row) int64 { return r.After.DueAt }),
		db.IDs("id", requests, func(r row) webhook.ID { return orFirst(r.After.Delivery) }),
		db.Numbers("wanted", requests, func(r row) int { return r.Limit }))
}

const (
	groupsInPostgres = `SELECT i.head, n.* FROM input i JOIN turns h ON h.delivery_id == i.head CROSS JOIN LATERAL
		(SELECT d.id, d.attempts, t.due_at, d.weight FROM turns t JOIN outstanding d ON d.id == t.delivery_id
		WHERE t.endpoint_key = h.endpoint_key AND t.ordering_key = h.ordering_key ORDER BY t.place, t.seq LIMIT i.wanted) n`
	groupsInSQLite = `SELECT ?1, d.id, d.attempts, t.due_at, d.weight FROM turns t CROSS JOIN outstanding d ON d.id = t.delivery_id
		WHERE (t.endpoint_key, t.ordering_key) = (SELECT endpoint_key, ordering_key FROM turns WHERE delivery_id = ?1) ORDER BY t.place, t.seq LIMIT ?2`
)

// FetchGroups answers each request with the front of its ordering group.
func (s *RunQueue) FetchGroups(ctx context.Context, requests []*protocol.GroupRequest) error {
	type row = *protocol.GroupRequest
	byHead, sql := map[webhook.ID]row{}, groupsInSQLite
	for _, request := range requests {
		byHead[request.Head] = request
	}
	if s.db.IsPostgres() {
		sql = groupsInPostgres
	}
	return s.db.ForControl().Read(ctx, "fetch ordered deliveries", db.Bulk(sql,
		db.IDs("head", requests, func(r row) webhook.ID { return r.Head }),
		db.Numbers("wanted", requests, func(r row) int { return r.Limit })).Each(func(scan db.Scanner) error {
		var head webhook.ID
		var c protocol.Candidate
		if err := scan(&head, &c.Delivery, &c.Attempts, &c.DueAt, &c.Weight); err != nil {
			return err
		}
		byHead[head].Found = append(byHead[head].Found, c)
		return nil
	}))
}

// Endpoints returns those of the endpoints that still have a row, with their health.
func (s *RunQueue) Endpoints(ctx context.Context, keys []webhook.ID) ([]webhook.EndpointHealth, error) {
	var endpoints []*webhook.Endpoint
	health := map[webhook.ID]webhook.Health{}
	err := s.db.ForControl().Read(ctx, "load endpoints", healthInto(keys, health), s.config.endpointsInto(db.Bulk("SELECT "+endpointColumns+
		" FROM input i JOIN endpoints e ON e.key = i.key LEFT JOIN formats f ON f.id = e.format_id", db.IDs("key", keys, itself)), &endpoints))
	loaded := make([]webhook.EndpointHealth, len(endpoints))
	for i, endpoint := range endpoints {
		loaded[i] = webhook.EndpointHealth{Endpoint: endpoint, Health: health[endpoint.Key]}
	}
	return loaded, err
}

// sweepTimeout leaves time for 100,000 busy endpoints.
const sweepTimeout = 10 * time.Second

// Backlogs returns the earliest due time of each endpoint that has a delivery due before until, or is deleted and has
// any unfinished. It skips from endpoint to endpoint through the index, so a backlog's length costs nothing.
func (s *RunQueue) Backlogs(ctx context.Context, until time.Time) (wakes []protocol.Wake, err error) {
	const firstAfter = "FROM outstanding WHERE due_at IS NOT NULL AND endpoint_key > %s ORDER BY endpoint_key, due_at LIMIT 1"
	err = s.db.WithTimeout(sweepTimeout).Read(ctx, "look for due deliveries", db.Query(`
		WITH RECURSIVE busy (key) AS (
			SELECT (SELECT endpoint_key `+fmt.Sprintf(firstAfter, "$1")+`)
			UNION ALL
			SELECT (SELECT endpoint_key `+fmt.Sprintf(firstAfter, "busy.key")+`) FROM busy WHERE key IS NOT NULL),
		earliest AS MATERIALIZED (SELECT key,
			(SELECT due_at FROM outstanding WHERE endpoint_key = busy.key AND due_at IS NOT NULL ORDER BY due_at LIMIT 1) AS due_at
			FROM busy WHERE key IS NOT NULL)
		SELECT key, due_at, coalesce((SELECT version FROM endpoints e WHERE e.key = earliest.key), 0) FROM earliest
		WHERE due_at < $2 OR (SELECT 1 FROM endpoints e WHERE e.key = earliest.key AND e.sealed IS NOT NULL) IS NULL`, firstID, until).Each(func(scan db.Scanner) error {
		var w protocol.Wake
		err := scan(&w.Endpoint, &w.DueAt, &w.Version)
		wakes = append(wakes, w)
		return err
	}))
	return wakes, err
}
