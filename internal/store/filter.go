package store

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// DeliveryFilter chooses deliveries. A zero field matches all.
type DeliveryFilter struct {
	Tenant    string         `json:"tenant"`
	Endpoints []webhook.ID   `json:"endpoints,omitzero"` // empty but not nil matches none
	Status    wire.Status    `json:"status,omitzero"`
	Type      string         `json:"type,omitzero"`
	EventID   string         `json:"eventId,omitzero"`
	ErrorCode wire.ErrorCode `json:"errorCode,omitzero"`
	Labels    []string       `json:"labels,omitzero"`
	After     webhook.ID     `json:"after,omitzero"`
	Before    webhook.ID     `json:"before,omitzero"`
	// Replayable leaves out what was replayed, died after DeadBy, or has lost its endpoint.
	Replayable bool      `json:"replayable,omitzero"`
	DeadBy     time.Time `json:"deadBy,omitzero"`
}

// conditions builds a WHERE clause. Values only ever travel as arguments.
type conditions struct {
	terms []string
	args  []any
}

// add takes a term with a ? for each argument.
func (c *conditions) add(term string, args ...any) {
	for _, arg := range args {
		c.args = append(c.args, arg)
		term = strings.Replace(term, "?", fmt.Sprintf("$%d", len(c.args)), 1)
	}
	c.terms = append(c.terms, term)
}

func (c *conditions) addIn(column string, values []webhook.ID) {
	args := []any{webhook.ID{}} // NULL, which matches nothing
	if len(values) > 0 {
		args = nil
	}
	for _, value := range values {
		args = append(args, value)
	}
	c.add(column+" IN (?"+strings.Repeat(", ?", len(args)-1)+")", args...)
}

// selecting returns a query for the ids of the matching deliveries. In its ending, ID is the column to sort by.
func (s *Log) selecting(ctx context.Context, f DeliveryFilter, ending string) (db.Statement, error) {
	var where conditions
	outstanding := f.Replayable || f.ErrorCode != "" || f.Status != "" && f.Status != wire.Succeeded
	from, idColumns := "deliveries d", []string{"d.id"}
	if outstanding {
		from = "outstanding d"
	}
	if len(f.Labels) > 0 && f.EventID == "" {
		from, idColumns = "delivery_labels l JOIN "+from+" ON d.id = l.delivery_id", []string{"l.delivery_id", "d.id"}
		if where.add("l.label = ?", f.Labels[0]); f.Tenant != webhook.AllTenants {
			where.add("l.tenant = ?", f.Tenant)
		}
		f.Labels = f.Labels[1:]
	}
	for _, id := range idColumns { // on each, so that the planner can start from either table
		where.add(id+" > ? AND "+id+" < ?", orFirst(f.After), cmp.Or(f.Before, webhook.LastID))
	}
	if f.Endpoints != nil {
		where.addIn("d.endpoint_key", f.Endpoints)
	}
	// Endpoints are found within the tenant, and their own index is the narrower one.
	if f.Tenant != webhook.AllTenants && (f.Endpoints == nil || f.Type != "" || outstanding) {
		where.add("d.tenant = ?", f.Tenant)
	}
	addStatus(&where, f.Status, outstanding)
	if f.Type != "" {
		where.add("d.type = ?", strings.ToLower(f.Type))
	}
	if f.ErrorCode != "" {
		where.add("d.error_code = ?", string(f.ErrorCode))
	}
	for _, label := range f.Labels {
		where.add("EXISTS (SELECT 1 FROM delivery_labels m WHERE m.label = ? AND m.tenant = d.tenant AND m.delivery_id = d.id)", label)
	}
	if f.Replayable {
		// EXISTS would be planned as a join, which under old statistics compares every pair of rows.
		where.add(`(SELECT 1 FROM deliveries r WHERE r.id = d.id AND r.replayed_at IS NOT NULL) IS NULL AND d.finished_at <= ?
			AND (SELECT e.sealed IS NOT NULL FROM endpoints e WHERE e.key = d.endpoint_key)`, f.DeadBy)
	}
	if f.EventID != "" {
		deliveries, err := s.deliveriesOfEvent(ctx, f.Tenant, f.EventID)
		if err != nil {
			return db.Statement{}, err
		}
		where.addIn("d.id", deliveries)
	}
	return db.Query("SELECT d.id FROM "+from+" WHERE "+strings.Join(where.terms, " AND ")+" "+strings.ReplaceAll(ending, "ID", idColumns[0]), where.args...), nil
}

// addStatus repeats the conditions of the partial indexes, since the database uses one only if it sees them.
func addStatus(where *conditions, status wire.Status, outstanding bool) {
	switch {
	case status == "":
	case !outstanding:
		where.add("(SELECT 1 FROM outstanding o WHERE o.id = d.id) IS NULL")
	case status == wire.Pending:
		where.add("d.status = 'pending' AND d.due_at IS NOT NULL")
	default:
		where.add("d.status = ? AND d.status <> 'pending'", string(status))
	}
}

// deliveriesOfEvent returns the deliveries that show id as their event's.
func (s *Log) deliveriesOfEvent(ctx context.Context, tenant, id string) (deliveries []webhook.ID, err error) {
	key := webhook.ParsePrefixedID(webhook.EventPrefix, id)
	const originals = "SELECT d.id FROM events e JOIN deliveries d ON d.event_key = e.key WHERE d.replay_of IS NULL AND e.own_id = $1 AND "
	byOwnID := db.Query(originals+"e.tenant = $2", id, tenant)
	if tenant == webhook.AllTenants {
		byOwnID = db.Query(originals+"e.tenant IN (SELECT id FROM tenants)", id)
	}
	err = s.db.Read(ctx, "list an event's deliveries", db.Collect(byOwnID, &deliveries),
		db.Collect(db.Query("SELECT id FROM deliveries WHERE event_key = $1 AND replay_of IS NULL", key), &deliveries),
		db.Collect(db.Query("SELECT id FROM deliveries WHERE id = $1 AND replay_of IS NOT NULL", key), &deliveries))
	return deliveries, err
}
