package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/telemetry"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// Ack makes successes of the attempts that the endpoint's pollers have. It is safe to repeat.
func (s *Service) Ack(ctx context.Context, caller Caller, tenant, id string, in wire.Ack) (acked wire.Acked, err error) {
	if err := s.checkPoller(ctx, caller, id); err != nil {
		return acked, err
	}
	rows, err := s.rowsToAck(ctx, tenant, id, in)
	if err != nil {
		return acked, err
	}
	var successes []*store.Record
	succeeded := map[webhook.ID]bool{}
	for _, row := range rows {
		if succeeded[row.ID] = row.Status == wire.Succeeded || row.IsHeld(); row.IsHeld() {
			successes = append(successes, pollRecord(row.Row, webhook.Outcome{StartedAt: row.PolledAt, FinishedAt: time.Now()}))
		}
	}
	if len(successes) > 0 {
		err = s.acks.Do(ctx, successes, len(successes))
	}
	if err == nil && slices.ContainsFunc(rows, store.PolledRow.HasExpired) { // its timeout may have been recorded first
		rows, err = s.rowsToAck(ctx, tenant, id, in)
		for _, row := range rows {
			succeeded[row.ID] = row.Status == wire.Succeeded
		}
	}
	for _, text := range in.DeliveryIDs {
		if delivery, _ := webhook.ParseID(text); succeeded[delivery] {
			acked.Acknowledged = append(acked.Acknowledged, text)
		} else {
			acked.Ignored = append(acked.Ignored, text)
		}
	}
	return acked, err
}

// rowsToAck returns those of the deliveries that are the endpoint's.
func (s *Service) rowsToAck(ctx context.Context, tenant, id string, in wire.Ack) (rows []store.PolledRow, err error) {
	permit, err := s.polling.Enter(ctx, tenant, 1)
	if err != nil {
		return nil, err
	}
	defer permit.Leave()
	deliveries, invalid := parseAck(in)
	if rows, err = s.db.RunQueue.PolledRows(ctx, deliveries); err != nil {
		return nil, err
	}
	rows = slices.DeleteFunc(rows, func(r store.PolledRow) bool {
		return r.Event.Tenant != tenant || r.EndpointID != id || r.Endpoint() == nil || !r.Endpoint().IsPolled()
	})
	if len(rows) == 0 { // the endpoint may be what is wrong
		_, err = s.findPolled(ctx, tenant, id)
	}
	return rows, cmp.Or(err, invalid)
}

// flushAcks commits the acknowledgements that have arrived together.
func (s *Service) flushAcks(acks [][]*store.Record) error {
	records := slices.Concat(acks...)
	slices.SortFunc(records, func(a, b *store.Record) int { return a.Delivery.ID.Compare(b.Delivery.ID) })
	records = slices.CompactFunc(records, func(a, b *store.Record) bool { return a.AttemptID() == b.AttemptID() })
	return recordPolls(context.Background(), s.db, s.notify, records)
}

func parseAck(in wire.Ack) (deliveries []webhook.ID, err error) {
	if in.DeliveryIDs == nil || len(in.DeliveryIDs) > maxPollSize {
		return nil, webhook.Invalid("deliveryIds", "is required, with up to %d ids", maxPollSize)
	}
	for i, text := range in.DeliveryIDs {
		delivery, ok := webhook.ParseID(text)
		if !ok {
			return nil, webhook.Invalid(fmt.Sprintf("deliveryIds[%d]", i), "%.60q is not the deliveryId of a poll's answer", text)
		}
		deliveries = append(deliveries, delivery)
	}
	slices.SortFunc(deliveries, webhook.ID.Compare)
	return slices.Compact(deliveries), nil
}

// ExpirePolls fails some of the attempts that were polled at since or later and not acknowledged in time. It reports whether there may be more.
func ExpirePolls(ctx context.Context, db *store.Store, notify func(protocol.Notification), since time.Time) (more bool, err error) {
	expired, err := db.RunQueue.ExpiredPolls(ctx, since, maxPollSize)
	if err != nil || len(expired) == 0 {
		return false, err
	}
	deliveries := make([]webhook.ID, len(expired))
	for i, attempt := range expired {
		deliveries[i] = attempt.Delivery
	}
	rows, err := db.RunQueue.PolledRows(ctx, deliveries)
	if err != nil {
		return false, err
	}
	var timeouts []*store.Record
	for _, row := range rows {
		if row.Endpoint() != nil && row.HasExpired() {
			timeouts = append(timeouts, pollRecord(row.Row, webhook.Outcome{
				StartedAt: row.PolledAt, FinishedAt: row.ExpiresAt, ErrorCode: wire.Timeout,
				ErrorMessage: fmt.Sprintf("it was polled, and not acknowledged within %v", row.ExpiresAt.Sub(row.PolledAt)),
			}))
		}
	}
	if err := recordPolls(ctx, db, notify, timeouts); err != nil {
		return false, err
	}
	// Recording has ended most of them. Those whose delivery or endpoint is gone are left.
	return len(expired) == maxPollSize, db.RunQueue.DropPolls(ctx, expired)
}

func pollRecord(row *store.Row, outcome webhook.Outcome) *store.Record {
	return &store.Record{Delivery: &row.Delivery, Outcome: outcome, Decision: webhook.Decide(&row.Delivery, row.Endpoint(), outcome)}
}

func recordPolls(ctx context.Context, db *store.Store, notify func(protocol.Notification), records []*store.Record) error {
	notification, err := db.RunQueue.Record(ctx, records)
	if err != nil {
		return err
	}
	notify(notification)
	for _, r := range records {
		telemetry.Attempted(ctx, r.Delivery, r.Outcome, r.Decision)
	}
	return nil
}
