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
		SELECT d.id, d.status, d.resolution IS NOT NULL, d.attempts, nullif(d.due_at, `+behindAnotherSQL+`), coalesce(d.error_code, '')
		FROM input i JOIN outstanding d ON d.id == i.id`, db.IDs("id", deliveries, itself)).
		Each(func(scan db.Scanner) error {
			var id webhook.ID
			var st protocol.DeliveryState
			err := scan(&id, &st.Status, &st.Resolved, &st.Attempts, &st.DueAt, &st.ErrorCode)
			states[id] = st
			return err
		}))
	return states, err
}

// NewestIDs returns the ids of the newest deliveries with a status, over all tenants. Dead letters count while they are unresolved.
func (s *RunQueue) NewestIDs(ctx context.Context, status wire.Status, limit int) (deliveries []webhook.ID, err error) {
	listing, err := s.log.selecting(ctx, DeliveryFilter{Tenant: webhook.AllTenants, Status: status, Unresolved: status == wire.DeadLetter}, fmt.Sprintf("ORDER BY ID DESC LIMIT %d", limit))
	if err != nil {
		return nil, err
	}
	err = s.db.Browse(ctx, "list failed deliveries", db.Collect(listing, &deliveries))
	return deliveries, err
}

// Progress is where a delivery's next attempt is. It is the zero value for one that is not due.
type Progress struct {
	InFlight bool
	Wait     wire.Wait
}

// ProgressOf returns which of the filled rows are in flight, and why each other that is due has not gone.
func (s *RunQueue) ProgressOf(ctx context.Context, rows []*Row, now time.Time) (map[webhook.ID]Progress, error) {
	progress := map[webhook.ID]Progress{}
	var due []*Row
	var endpoints []webhook.ID
	for _, r := range rows {
		if r.Status == wire.Cancelled || r.Status.Unfinished() && !r.DueAt.After(now) && (!r.BehindAnother || !r.Event.DeliverAt.After(now)) {
			due, endpoints = append(due, r), append(endpoints, r.EndpointKey)
		}
	}
	if len(due) == 0 {
		return progress, nil
	}
	var claimed []protocol.AttemptID
	var polled []webhook.ID
	var paused bool
	health := map[webhook.ID]webhook.Health{}
	if err := s.db.Read(ctx, "read why deliveries wait", attemptsInto(db.Query("SELECT attempts FROM claims"), &claimed), healthInto(endpoints, health),
		db.Collect(db.Bulk("SELECT delivery_id FROM polls WHERE delivery_id IN (SELECT id FROM input)", rowIDs(due)), &polled),
		db.Query("SELECT paused FROM deployment").Into(&paused)); err != nil {
		return nil, err
	}
	for _, r := range due {
		// A chain claims deliveries that still wait their turn.
		if slices.Contains(claimed, r.AttemptID()) && !r.BehindAnother || slices.Contains(polled, r.ID) {
			progress[r.ID] = Progress{InFlight: true}
		} else {
			progress[r.ID] = Progress{Wait: waitOf(r, health[r.EndpointKey], paused, now)}
		}
	}
	return progress, nil
}

func waitOf(r *Row, health webhook.Health, paused bool, now time.Time) wire.Wait {
	switch endpoint := r.Endpoint(); {
	case endpoint == nil || r.Status == wire.Cancelled:
		return ""
	case !endpoint.Takes(&r.Delivery):
		return wire.WaitEndpointOff
	case paused:
		return wire.WaitPaused
	case r.BehindAnother:
		return wire.WaitOrdering
	case endpoint.IsPolled():
		return wire.WaitPoll
	case health.HeldUntil.After(now):
		return wire.WaitThrottled
	}
	return health.WaitingFor
}
