package store

import (
	"context"
	"maps"
	"slices"

	"github.com/recapito-dev/recapito/internal/schedule"
	"github.com/recapito-dev/recapito/internal/webhook"
)

const (
	// lineSQL tells the empty ordering key from none.
	lineSQL        = "coalesce('k' || d.ordering_key, '')"
	nextInPostgres = `SELECT i.key, e.version, n.* FROM input i JOIN endpoints e ON e.key = i.key CROSS JOIN LATERAL
		(SELECT d.id, d.attempts, d.due_at, d.weight, ` + lineSQL + ` FROM outstanding d
		WHERE d.endpoint_key = i.key AND (d.due_at, d.id) > (i.due_at, i.id) AND d.due_at < ` + notItsTurnSQL + ` ORDER BY d.due_at, d.id LIMIT i.wanted) n`
	nextInSQLite = `SELECT ?1, (SELECT version FROM endpoints WHERE key = ?1), id, attempts, due_at, weight, ` + lineSQL + ` FROM outstanding d
		WHERE endpoint_key = ?1 AND (due_at, id) > (?2, ?3) AND due_at < ` + notItsTurnSQL + " ORDER BY due_at, id LIMIT ?4"
)

// Next answers each ask with its endpoint's next deliveries, due or not.
func (l *Leadership) Next(ctx context.Context, asks []*schedule.Ask) error {
	type row = *schedule.Ask
	byEndpoint := make(map[webhook.ID]row, len(asks))
	for _, ask := range asks {
		byEndpoint[ask.Endpoint] = ask
	}
	var endpoint webhook.ID
	var c schedule.Candidate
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
			if err := scan(&endpoint, &c.EndpointVersion, &c.Delivery, &c.Attempts, &c.DueAt, &c.Weight, &c.Line); err != nil {
				return err
			}
			byEndpoint[endpoint].Answer = append(byEndpoint[endpoint].Answer, c)
			return nil
		}))
	for _, ask := range asks {
		slices.SortFunc(ask.Answer, func(a, b schedule.Candidate) int { return a.Position().Compare(b.Position()) })
	}
	return err
}

const (
	followersInPostgres = `SELECT i.id, d.id, d.attempts, t.due_at, d.weight FROM input i JOIN turns head ON head.delivery_id = i.id
		CROSS JOIN LATERAL (SELECT delivery_id, due_at, seq FROM turns
			WHERE endpoint_key = head.endpoint_key AND ordering_key = head.ordering_key AND seq > head.seq ORDER BY seq LIMIT i.wanted) t
		JOIN outstanding d ON d.id = t.delivery_id ORDER BY t.seq`
	followersInSQLite = `SELECT ?1, d.id, d.attempts, t.due_at, d.weight FROM turns head
		JOIN turns t ON t.endpoint_key = head.endpoint_key AND t.ordering_key = head.ordering_key AND t.seq > head.seq
		JOIN outstanding d ON d.id = t.delivery_id WHERE head.delivery_id = ?1 ORDER BY t.seq LIMIT ?2`
)

// Followers answers the flights that ask who waits in line behind them.
func (l *Leadership) Followers(ctx context.Context, flights []*schedule.Flight) error {
	asks := map[webhook.ID]*schedule.Followers{}
	for _, f := range flights {
		if f.Followers != nil {
			asks[f.Delivery] = f.Followers
		}
	}
	if len(asks) == 0 {
		return nil
	}
	heads, sql := slices.Collect(maps.Keys(asks)), followersInSQLite
	if l.store.db.isPostgres() {
		sql = followersInPostgres
	}
	return l.seat.read(ctx, bulk(sql, ids("id", heads, itself), numbers("wanted", heads, func(id webhook.ID) int { return asks[id].Limit })).
		each(func(scan scanner) error {
			var head webhook.ID
			var c schedule.Candidate
			if err := scan(&head, &c.Delivery, &c.Attempts, &c.DueAt, &c.Weight); err != nil {
				return err
			}
			asks[head].Answer = append(asks[head].Answer, c)
			return nil
		}))
}
