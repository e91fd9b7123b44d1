package store

import (
	"context"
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
	// Unresolved leaves only the dead letters that still need someone.
	Unresolved bool `json:"unresolved,omitzero"`
	// FailedSince and FailedBy bound the end of the last attempt.
	FailedSince time.Time `json:"failedSince,omitzero"`
	FailedBy    time.Time `json:"deadBy,omitzero"`
	// MaxAttempts leaves out the dead letters that have had more, or that are replays of replays.
	MaxAttempts int `json:"maxAttempts,omitzero"`
	// Allowing leaves only those that a job of this kind would work on.
	Allowing wire.JobKind `json:"-"`

	// These come from narrowToSuccesses.
	only   []webhook.ID
	atMost webhook.ID
}

// selecting returns a query for the ids of the matching deliveries. In its ending, ID is the column to sort by.
func (s *Log) selecting(ctx context.Context, f DeliveryFilter, ending string) (db.Statement, error) {
	var where conditions
	outstanding := f.Unresolved || f.ErrorCode != "" || f.Status != "" && f.Status != wire.Succeeded || f.Allowing != "" && f.Allowing != wire.ReplayJob
	from, idColumns := "deliveries d", []string{"d.id"}
	if outstanding {
		from = "outstanding d"
	}
	if len(f.Labels) > 0 && f.EventID == "" {
		from, idColumns = "delivery_labels l JOIN "+from+" ON d.id = l.delivery_id", []string{"l.delivery_id", "d.id"}
		where.add("l.label = ?", f.Labels[0])
		where.addTenant("l.tenant", f.Tenant)
		f.Labels = f.Labels[1:]
	}
	for _, id := range idColumns { // on each, so that the planner can start from either table
		if where.addRange(id, f.After, f.Before); !f.atMost.IsZero() {
			where.add(id+" <= ?", f.atMost)
		}
	}
	// Endpoints are found within the tenant, and their own index is the narrower one.
	if f.only == nil && (f.Endpoints == nil || f.Type != "" || outstanding) {
		where.addTenant("d.tenant", f.Tenant)
	}
	addStatus(&where, f.Status, outstanding)
	addAllowing(&where, f, outstanding)
	addFields(&where, f)
	if f.EventID != "" {
		deliveries, err := s.deliveriesOfEvent(ctx, f.Tenant, f.EventID)
		if err != nil {
			return db.Statement{}, err
		}
		where.addIn("d.id", deliveries)
	}
	return db.Query("SELECT d.id FROM "+from+where.clause()+" "+strings.ReplaceAll(ending, "ID", idColumns[0]), where.args...), nil
}

func addFields(where *conditions, f DeliveryFilter) {
	if f.only != nil {
		where.addIn("d.id", f.only)
	} else if f.Endpoints != nil {
		where.addIn("d.endpoint_key", f.Endpoints)
	}
	if f.Type != "" {
		where.add("d.type = ?", strings.ToLower(f.Type))
	}
	if f.ErrorCode != "" {
		where.add("d.error_code = ?", string(f.ErrorCode))
	}
	for _, label := range f.Labels {
		where.add("EXISTS (SELECT 1 FROM delivery_labels m WHERE m.label = ? AND m.tenant = d.tenant AND m.delivery_id = d.id)", label)
	}
	if f.Unresolved {
		where.add(isUnresolved)
	}
	if !f.FailedSince.IsZero() {
		where.add("d.finished_at >= ?", f.FailedSince)
	}
	if f.MaxAttempts > 0 {
		where.add("(d.due_at IS NOT NULL OR d.attempts <= ? AND (SELECT (SELECT replay_of FROM deliveries p WHERE p.id = r.replay_of) FROM deliveries r WHERE r.id = d.id) IS NULL)", f.MaxAttempts)
	}
	if !f.FailedBy.IsZero() {
		where.add("d.finished_at <= ?", f.FailedBy)
	}
}

// isUnresolved is the condition of the partial indexes, and the one that brings in the index by endpoint.
const isUnresolved = "d.status = 'dead_letter' AND d.resolution IS NULL AND d.status <> 'pending'"

// addAllowing makes a job's count right. Each step decides again, from the rows as they are then.
// It uses no EXISTS, which would be planned as a join that under old statistics compares every pair of rows.
func addAllowing(where *conditions, f DeliveryFilter, outstanding bool) {
	if f.Allowing != "" && f.Allowing != wire.CancelJob && f.Allowing != wire.DismissJob {
		where.add("(SELECT e.sealed IS NOT NULL FROM endpoints e WHERE e.key = d.endpoint_key)")
	}
	switch f.Allowing {
	case wire.RetryJob:
		where.add("(d.due_at IS NOT NULL OR " + isUnresolved + " AND (SELECT (SELECT profile FROM formats WHERE id = r.format_id) FROM deliveries r WHERE r.id = d.id) NOT IN " +
			quoted(webhook.ProfilesWithoutRetry()) + ")")
	case wire.RecoverJob:
		where.add("d.status <> 'pending' AND (d.status = 'retrying' OR " + isUnresolved + ")")
	case wire.CancelJob:
		where.add("d.due_at IS NOT NULL")
	case wire.DismissJob, wire.RunJob:
		where.add(isUnresolved)
	case wire.ReplayJob:
		if outstanding {
			where.add("d.due_at IS NULL AND d.resolution IS NULL")
		} else {
			where.add("d.replayed_at IS NULL AND (SELECT e.recalled_at IS NULL FROM events e WHERE e.tenant = d.tenant AND e.key = d.event_key)")
		}
	default:
	}
}

// addStatus repeats the conditions of the partial indexes, since the database uses one only if it sees them.
func addStatus(where *conditions, status wire.Status, outstanding bool) {
	switch {
	case status == "":
	case status == wire.Succeeded && outstanding:
		where.add("false")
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
