package store

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// SQLite has one writer, and a batch's 100,000 deliveries would keep it from every other tenant for seconds. So a
// large publish commits its events with plans of their deliveries, and each plan is then written in a commit of its own.

// planRows is about how many rows one plan stands for. Other tenants' commits wait for the writer meanwhile.
const planRows = 1000

// plannedAbove is more rows than a commit of small publishes can have, so those are never planned.
const plannedAbove = 8 * planRows

// plan has all that insertDeliveries reads.
type plan []plannedEvent

type plannedEvent struct {
	Key         webhook.ID
	Type        string
	Labels      map[string]string
	OrderingKey string
	Deliveries  []plannedDelivery
}

type plannedDelivery struct {
	ID, Endpoint, Format webhook.ID
	DueAt                int64
	Weight               int
	Ordered              bool
}

// Rows is how many rows an event makes with that many deliveries.
func Rows(event *webhook.Event, deliveries int) int {
	return deliveries + (1+deliveries)*len(event.Labels)
}

func rowsOf(entry *Entry) int { return Rows(entry.Event, len(entry.Deliveries)) }

// needsPlans reports whether the entries' deliveries are too many for one commit.
func (s *RunQueue) needsPlans(entries []*Entry) bool {
	rows := 0
	for _, entry := range entries {
		rows += rowsOf(entry)
	}
	return rows > plannedAbove && !s.db.IsPostgres()
}

// insertPlans gives each plan the id of its first delivery, so that plans are written in the order accepted.
func insertPlans(entries []*Entry) (statements []db.Statement, err error) {
	// A plan is of one tenant.
	entries = slices.SortedStableFunc(slices.Values(entries), func(a, b *Entry) int { return strings.Compare(a.Event.Tenant, b.Event.Tenant) })
	var p plan
	rows := 0
	for i, entry := range entries {
		if len(entry.Deliveries) > 0 {
			p, rows = append(p, planOf(entry)), rows+rowsOf(entry)
		}
		if len(p) == 0 || rows < planRows && i+1 < len(entries) && entries[i+1].Event.Tenant == entry.Event.Tenant {
			continue
		}
		encoded, err := json.Marshal(p)
		if err != nil {
			return nil, err
		}
		byKey := func(a, b plannedEvent) int { return a.Key.Compare(b.Key) }
		first, last := slices.MinFunc(p, byKey).Key, slices.MaxFunc(p, byKey).Key
		// A bulk statement, because db.Unless can skip only those.
		one := []plannedDelivery{p[0].Deliveries[0]}
		statements = append(statements, db.Bulk("INSERT INTO planned_deliveries (id, tenant, first_event, last_event, plan) SELECT * FROM input",
			db.IDs("id", one, func(d plannedDelivery) webhook.ID { return d.ID }),
			db.Texts("tenant", one, func(plannedDelivery) string { return entry.Event.Tenant }),
			db.IDs("first_event", one, func(plannedDelivery) webhook.ID { return first }),
			db.IDs("last_event", one, func(plannedDelivery) webhook.ID { return last }),
			db.Blobs("plan", one, func(plannedDelivery) []byte { return encoded })))
		p, rows = nil, 0
	}
	return statements, nil
}

func planOf(entry *Entry) plannedEvent {
	e := entry.Event
	planned := plannedEvent{Key: e.Key, Type: e.Type, Labels: e.Labels, OrderingKey: e.OrderingKey}
	for _, d := range entry.Deliveries {
		planned.Deliveries = append(planned.Deliveries, plannedDelivery{d.ID, d.EndpointKey, d.Format.ID, d.DueAt.UnixMilli(), d.Weight, d.Ordered})
	}
	return planned
}

func (p plan) deliveries(tenant string) (deliveries []*webhook.Delivery) {
	for _, e := range p {
		event := &webhook.Event{Key: e.Key, Tenant: tenant, Type: e.Type, Labels: e.Labels, OrderingKey: e.OrderingKey}
		for _, d := range e.Deliveries {
			deliveries = append(deliveries, &webhook.Delivery{
				ID: d.ID, Event: event, EndpointKey: d.Endpoint, Format: &webhook.Format{ID: d.Format}, DueAt: time.UnixMilli(d.DueAt), Weight: d.Weight, Ordered: d.Ordered,
			})
		}
	}
	return deliveries
}

// WritePlanned finishes the publishes that were interrupted.
func (s *RunQueue) WritePlanned(ctx context.Context) ([]protocol.Wake, error) {
	return writePlans(ctx, s.db, db.Query("SELECT id FROM planned_deliveries"))
}

// writePlansOf writes the plans that have these events, and their tenants' earlier ones, which keeps the order.
func writePlansOf(ctx context.Context, in db.DB, events []Item) ([]protocol.Wake, error) {
	return writePlans(ctx, in, db.Bulk(`SELECT p.id FROM input i JOIN planned_deliveries p ON p.tenant = i.tenant AND p.id <=
		(SELECT max(id) FROM planned_deliveries WHERE tenant = i.tenant AND i.key BETWEEN first_event AND last_event)`, itemColumns(events)...))
}

func writePlans(ctx context.Context, in db.DB, listing db.Statement) (wakes []protocol.Wake, err error) {
	if in.IsPostgres() {
		return nil, nil
	}
	var plans []webhook.ID
	if err := in.Read(ctx, "list planned deliveries", db.Collect(listing, &plans)); err != nil {
		return nil, err
	}
	slices.SortFunc(plans, webhook.ID.Compare)
	for _, id := range slices.Compact(plans) {
		err := in.Transact(ctx, "write planned deliveries", func(run db.Runner) error {
			var tenant string
			var encoded []byte
			if err := run(ctx, db.Query("DELETE FROM planned_deliveries WHERE id = $1 RETURNING tenant, plan", id).Into(&tenant, &encoded)); err != nil || encoded == nil {
				return err
			}
			var p plan
			if err := json.Unmarshal(encoded, &p); err != nil {
				return fmt.Errorf("%w: %w", errDamagedPlan, err)
			}
			return run(ctx, insertDeliveries(p.deliveries(tenant), false, &wakes)...)
		})
		if errors.Is(err, errDamagedPlan) || IsRowFault(err) {
			slog.Error("a row of planned_deliveries cannot be written, and is passed by; backfill its tenant's endpoints", "id", id, "error", err)
		} else if err != nil {
			return wakes, err
		}
	}
	return wakes, nil
}

var errDamagedPlan = errors.New("the plan cannot be read")
