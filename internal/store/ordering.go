package store

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// behindAnother is the due time of a delivery behind another of its ordering key. It keeps the row
// out of the scheduler's sight, however long the group is.
const (
	behindAnother    = math.MaxInt64
	behindAnotherSQL = "9223372036854775807"
)

// orderingGroup is the deliveries of one endpoint that share an ordering key.
type orderingGroup struct {
	endpoint    webhook.ID
	orderingKey string
}

// lockOrderingGroups makes joining and leaving take turns. Without it, a delivery could join behind one
// that is just leaving, and neither commit would see that it is now first.
func lockOrderingGroups(ordered []*webhook.Delivery) db.Statement {
	endpoints := map[webhook.ID]bool{}
	for _, d := range ordered {
		endpoints[d.EndpointKey] = true
	}
	locking := db.Bulk("SELECT pg_advisory_xact_lock(uuid_hash_extended(key, 0)) FROM input",
		db.IDs("key", slices.SortedFunc(maps.Keys(endpoints), webhook.ID.Compare), itself))
	locking.PostgresOnly = true
	return locking
}

const firstOfGroup = "(SELECT delivery_id FROM turns WHERE endpoint_key = i.endpoint_key AND ordering_key = i.ordering_key ORDER BY place, seq LIMIT 1)"

// A group goes by place, and then in the order of joining. A retried dead letter's place is its id, so those go
// oldest first and before all the rest.
func retriedPlace(d *webhook.Delivery) webhook.ID { return d.ID }
func usualPlace(*webhook.Delivery) webhook.ID     { return webhook.LastID }

func insertTurns(ordered []*webhook.Delivery, place func(*webhook.Delivery) webhook.ID) db.Statement {
	type row = *webhook.Delivery
	now := time.Now()
	return db.Bulk("INSERT INTO turns (delivery_id, endpoint_key, ordering_key, due_at, place) SELECT * FROM input",
		deliveryIDs(ordered),
		db.IDs("endpoint_key", ordered, func(d row) webhook.ID { return d.EndpointKey }),
		db.Texts("ordering_key", ordered, func(d row) string { return d.Event.OrderingKey }),
		db.Times("due_at", ordered, func(d row) time.Time { return cmp.Or(d.DueAt, now) }),
		db.IDs("place", ordered, place))
}

func joinOrderingGroups(ordered []*webhook.Delivery, wakes *[]protocol.Wake) []db.Statement {
	return []db.Statement{lockOrderingGroups(ordered), insertTurns(ordered, usualPlace), makeFirstDue(ordered, wakes)}
}

// rejoinOrderingGroups puts retried dead letters at the front of their groups. The delivery that was first
// waits behind them, and keeps its due time in its turn. It must follow lockOrderingGroups.
func rejoinOrderingGroups(in db.DB, ordered []*webhook.Delivery, wakes *[]protocol.Wake) []db.Statement {
	const formerHeads = " FROM (SELECT " + firstOfGroup + " AS id FROM input i) head"
	const dueAt = "(SELECT due_at FROM outstanding o WHERE o.id = head.id)"
	groups := groupColumns(ordered)
	return []db.Statement{
		db.Bulk("UPDATE turns SET due_at = "+dueAt+formerHeads+" WHERE turns.delivery_id == head.id AND "+dueAt+" < "+behindAnotherSQL, groups...),
		db.Bulk("UPDATE outstanding SET due_at = "+behindAnotherSQL+formerHeads+
			" WHERE outstanding.id == head.id AND coalesce(outstanding.due_at, 0) > 0 AND "+in.NotLocked("outstanding", "head.id"), groups...),
		insertTurns(ordered, retriedPlace),
		makeFirstDue(ordered, wakes),
	}
}

// keepRetryTimes notes when each failed delivery is due again, for one that was put behind another during its attempt.
func keepRetryTimes(failed []*Record) db.Statement {
	ordered := slices.DeleteFunc(slices.Clone(failed), func(r *Record) bool { return !r.Delivery.Ordered || r.Decision.Status != wire.Retrying })
	return db.Bulk("UPDATE turns SET due_at = i.due_at FROM input i WHERE turns.delivery_id == i.id"+
		" AND (SELECT o.due_at = "+behindAnotherSQL+" AND o.schedule_from <= i.made FROM outstanding o WHERE o.id = i.id)",
		db.IDs("id", ordered, func(r *Record) webhook.ID { return r.Delivery.ID }),
		db.Numbers("made", ordered, func(r *Record) int { return r.Delivery.Attempts }),
		db.Times("due_at", ordered, func(r *Record) time.Time { return r.Decision.DueAt }))
}

// leaveOrderingGroups takes those of ordered that have finished out of their groups. It must follow lockOrderingGroups.
func leaveOrderingGroups(ordered []*webhook.Delivery, wakes *[]protocol.Wake) []db.Statement {
	return []db.Statement{
		db.Bulk("DELETE FROM turns WHERE delivery_id IN (SELECT id FROM input) AND NOT "+isUnfinished("turns.delivery_id"), deliveryIDs(ordered)),
		makeFirstDue(ordered, wakes),
	}
}

func groupColumns(ordered []*webhook.Delivery) []db.Column {
	distinct := map[orderingGroup]bool{}
	for _, d := range ordered {
		distinct[orderingGroup{d.EndpointKey, d.Event.OrderingKey}] = true
	}
	groups, now := slices.Collect(maps.Keys(distinct)), time.Now()
	return []db.Column{
		db.IDs("endpoint_key", groups, func(g orderingGroup) webhook.ID { return g.endpoint }),
		db.Texts("ordering_key", groups, func(g orderingGroup) string { return g.orderingKey }),
		db.Times("now", groups, func(orderingGroup) time.Time { return now }),
	}
}

func makeFirstDue(ordered []*webhook.Delivery, wakes *[]protocol.Wake) db.Statement {
	return wakesInto(db.Bulk(`
		UPDATE outstanding SET due_at = (SELECT CASE WHEN t.due_at > head.now THEN t.due_at ELSE head.now END FROM turns t WHERE t.delivery_id = outstanding.id)
		FROM (SELECT i.now, `+firstOfGroup+` AS id FROM input i) head
		WHERE outstanding.id == head.id AND coalesce(outstanding.due_at, 0) = `+behindAnotherSQL+`
		RETURNING outstanding.endpoint_key, outstanding.due_at`, groupColumns(ordered)...), wakes)
}

func wakesInto(s db.Statement, wakes *[]protocol.Wake) db.Statement {
	return s.Each(func(scan db.Scanner) error {
		var wake protocol.Wake
		err := scan(&wake.Endpoint, &wake.DueAt)
		*wakes = append(*wakes, wake)
		return err
	})
}

func deliveryIDs(deliveries []*webhook.Delivery) db.Column {
	return db.IDs("id", deliveries, func(d *webhook.Delivery) webhook.ID { return d.ID })
}
