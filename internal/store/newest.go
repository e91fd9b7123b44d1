package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// grouped is rows that an index has in order only within each group, such as a tenant or an endpoint.
type grouped[Group any] struct {
	// groups gives a query with one column, called name.
	groups func(c *conditions) string
	// ids gives a query for the ids, above a bound, of the group that an expression names, newest first.
	ids func(c *conditions, group string, above webhook.ID) string
}

type inGroup[Group any] struct {
	group Group
	id    webhook.ID
}

// newest returns the newest limit rows of all groups. It looks at the newest of each, and then reads on only in those that can have a part.
func (g grouped[Group]) newest(ctx context.Context, from db.DB, doing string, limit int) ([]inGroup[Group], error) {
	var heads, rows []inGroup[Group]
	into := func(s db.Statement, list *[]inGroup[Group], group Group) db.Statement {
		return s.Each(func(scan db.Scanner) error {
			row := inGroup[Group]{group: group}
			targets := []any{&row.id}
			if list == &heads {
				targets = append(targets, &row.group)
			}
			err := scan(targets...)
			if !row.id.IsZero() {
				*list = append(*list, row)
			}
			return err
		})
	}
	var c conditions
	var unknown Group
	sql := fmt.Sprintf("SELECT (%s LIMIT 1), g.name FROM (%s) g ORDER BY 1 DESC NULLS LAST LIMIT %d", g.ids(&c, "g.name", webhook.ID{}), g.groups(&c), limit)
	if err := from.Browse(ctx, doing, into(db.Query(sql, c.args...), &heads, unknown)); err != nil || len(heads) == 0 {
		return nil, err
	}
	var above webhook.ID
	if len(heads) == limit {
		last := heads[limit-1]
		above, rows, heads = last.id, append(rows, last), heads[:limit-1]
	}
	statements := make([]db.Statement, len(heads))
	for i, head := range heads {
		var c conditions
		sql := fmt.Sprintf("%s LIMIT %d", g.ids(&c, c.arg(head.group), above), limit-i)
		statements[i] = into(db.Query(sql, c.args...), &rows, head.group)
	}
	err := from.Browse(ctx, doing, statements...)
	slices.SortFunc(rows, func(a, b inGroup[Group]) int { return b.id.Compare(a.id) })
	return rows[:min(limit, len(rows))], err
}

// narrowToSuccesses spares a list of successes from walking through a backlog, whose rows look the same in the log's indexes.
func (s *Log) narrowToSuccesses(ctx context.Context, f DeliveryFilter, limit int) (DeliveryFilter, error) {
	if f.Status != wire.Succeeded || f.EventID != "" || f.ErrorCode != "" {
		return f, nil
	}
	successes := grouped[webhook.ID]{
		groups: func(c *conditions) string {
			if c.addTenant("tenant", f.Tenant); f.Endpoints != nil {
				c.addIn("key", f.Endpoints)
			}
			return "SELECT key AS name FROM endpoints" + c.clause()
		},
		ids: func(c *conditions, endpoint string, above webhook.ID) string {
			c.add("succeeded_for = " + endpoint)
			c.addRange("delivery_id", cmp.Or(above, f.After), f.Before)
			return "SELECT delivery_id FROM attempts" + c.clause() + " ORDER BY succeeded_for DESC, delivery_id DESC"
		},
	}
	const mostEndpoints = 2 * webhook.MaxEndpoints // to look at more would cost every list more than it saves a few
	var c conditions
	var endpoints int
	counting := fmt.Sprintf("SELECT count(*) FROM (%s LIMIT %d) g", successes.groups(&c), mostEndpoints)
	if err := s.db.Browse(ctx, "count endpoints", db.Query(counting, c.args...).Into(&endpoints)); err != nil || endpoints == mostEndpoints {
		return f, err
	}
	filtered := f.Type != "" || len(f.Labels) > 0
	if filtered {
		limit = 1
	}
	newest, err := successes.newest(ctx, s.db, "list successes", limit)
	if filtered && len(newest) > 0 {
		f.atMost = newest[0].id
		return f, err
	}
	f.only = make([]webhook.ID, len(newest))
	for i, success := range newest {
		f.only[i] = success.id
	}
	return f, err
}
