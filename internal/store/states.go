package store

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// DeliveryStates returns an entry for each of the deliveries that exists and has not succeeded.
func (s *RunQueue) DeliveryStates(ctx context.Context, deliveries []webhook.ID) (map[webhook.ID]protocol.DeliveryState, error) {
	states := make(map[webhook.ID]protocol.DeliveryState, len(deliveries))
	err := s.db.Read(ctx, "read deliveries' states", db.Bulk(`
		SELECT d.id, d.status, d.attempts, nullif(d.due_at, `+behindAnotherSQL+`), coalesce(d.error_code, '') || ': ' ||
			coalesce(d.error_message, (SELECT error_message FROM attempts a WHERE a.delivery_id = d.id AND a.number = d.attempts), '')
		FROM input i JOIN outstanding d ON d.id == i.id`, db.IDs("id", deliveries, itself)).
		Each(func(scan db.Scanner) error {
			var id webhook.ID
			var st protocol.DeliveryState
			err := scan(&id, &st.Status, &st.Attempts, &st.DueAt, &st.LastError)
			states[id] = st
			return err
		}))
	return states, err
}

// NewestIDs returns the ids of the newest deliveries with a status, over all tenants.
func (s *RunQueue) NewestIDs(ctx context.Context, status wire.Status, limit int) (deliveries []webhook.ID, err error) {
	listing, err := s.log.selecting(ctx, DeliveryFilter{Tenant: webhook.AllTenants, Status: status}, fmt.Sprintf("ORDER BY ID DESC LIMIT %d", limit))
	if err != nil {
		return nil, err
	}
	err = s.db.Browse(ctx, "list failed deliveries", db.Collect(listing, &deliveries))
	return deliveries, err
}

// Waits returns why each of the filled rows that is due has not gone.
func (s *RunQueue) Waits(ctx context.Context, rows []*Row, now time.Time) (map[webhook.ID]wire.Wait, error) {
	waits := map[webhook.ID]wire.Wait{}
	var due []*Row
	var endpoints []webhook.ID
	for _, r := range rows {
		if r.Status.Unfinished() && !r.DueAt.After(now) && (!r.BehindAnother || !r.Event.DeliverAt.After(now)) {
			due, endpoints = append(due, r), append(endpoints, r.EndpointKey)
		}
	}
	if len(due) == 0 {
		return waits, nil
	}
	var claimed []protocol.AttemptID
	var polled []webhook.ID
	var paused bool
	health := map[webhook.ID]webhook.Health{}
	if err := s.db.Read(ctx, "read why deliveries wait", attemptsInto(db.Query("SELECT attempts FROM claims"), &claimed), healthInto(endpoints, health),
		db.Collect(db.Bulk("SELECT delivery_id FROM polls WHERE delivery_id IN (SELECT id FROM input)", db.IDs("id", due, func(r *Row) webhook.ID { return r.ID })), &polled),
		db.Query("SELECT paused FROM deployment").Into(&paused)); err != nil {
		return nil, err
	}
	for _, r := range due {
		switch endpoint := r.Endpoint(); {
		case slices.Contains(claimed, r.AttemptID()), slices.Contains(polled, r.ID), endpoint == nil:
		case !endpoint.Takes(&r.Delivery):
			waits[r.ID] = wire.WaitEndpointOff
		case paused:
			waits[r.ID] = wire.WaitPaused
		case r.BehindAnother:
			waits[r.ID] = wire.WaitOrdering
		case endpoint.IsPolled():
			waits[r.ID] = wire.WaitPoll
		case health[r.EndpointKey].HeldUntil.After(now):
			waits[r.ID] = wire.WaitThrottled
		default:
			waits[r.ID] = health[r.EndpointKey].WaitingFor
		}
	}
	return waits, nil
}
