package store

import (
	"context"
	"slices"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/webhook"
)

const (
	// orderingGroupSQL tells the empty ordering key from none.
	orderingGroupSQL = "coalesce('k' || d.ordering_key, '')"
	nextInPostgres   = `SELECT i.key, e.version, n.* FROM input i JOIN endpoints e ON e.key = i.key CROSS JOIN LATERAL
		(SELECT d.id, d.attempts, d.due_at, d.weight, ` + orderingGroupSQL + ` FROM outstanding d
		WHERE d.endpoint_key = i.key AND (d.due_at, d.id) > (i.due_at, i.id) AND d.due_at < ` + behindAnotherSQL + ` ORDER BY d.due_at, d.id LIMIT i.wanted) n`
	nextInSQLite = `SELECT ?1, (SELECT version FROM endpoints WHERE key = ?1), id, attempts, due_at, weight, ` + orderingGroupSQL + ` FROM outstanding d
		WHERE endpoint_key = ?1 AND (due_at, id) > (?2, ?3) AND due_at < ` + behindAnotherSQL + " ORDER BY due_at, id LIMIT ?4"
)

// Next answers each ask with its endpoint's next deliveries, due or not.
func (l *Leadership) Next(ctx context.Context, asks []*protocol.FetchRequest) error {
	type row = *protocol.FetchRequest
	byEndpoint := make(map[webhook.ID]row, len(asks))
	for _, ask := range asks {
		byEndpoint[ask.Endpoint] = ask
	}
	var endpoint webhook.ID
	var c protocol.Candidate
	sql := nextInSQLite
	if l.store.db.isPostgres() {
		sql = nextInPostgres
	}
	err := l.seat.read(ctx, bulk(sql,
		ids("key", asks, func(a row) webhook.ID { return a.Endpoint }),
		numbers("due_at", asks, func(a row) int64 { return a.After.DueAt }),
		ids("id", asks, func(a row) webhook.ID { return orFirst(a.After.Delivery) }),
		numbers("wanted", asks, func(a row) int { return a.Limit })).
		each(func(scan scanner) error {
			if err := scan(&endpoint, &c.EndpointVersion, &c.Delivery, &c.Attempts, &c.DueAt, &c.Weight, &c.OrderingGroup); err != nil {
				return err
			}
			byEndpoint[endpoint].Found = append(byEndpoint[endpoint].Found, c)
			return nil
		}))
	for _, ask := range asks {
		slices.SortFunc(ask.Found, func(a, b protocol.Candidate) int { return a.Position().Compare(b.Position()) })
	}
	return err
}
