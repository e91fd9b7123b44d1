package service

import (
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
	var succeeded map[webhook.ID]bool
	err = s.withPollEndpoint(ctx, caller, tenant, id, func(endpoint *webhook.Endpoint) error {
		deliveries, err := parseAck(in)
		if err == nil {
			succeeded, err = s.ack(ctx, endpoint, deliveries)
		}
		return err
	})
	for _, text := range in.DeliveryIDs {
		if delivery, _ := webhook.ParseID(text); succeeded[delivery] {
			acked.Acknowledged = append(acked.Acknowledged, text)
		} else {
			acked.Ignored = append(acked.Ignored, text)
		}
	}
	return acked, err
}

func (s *Service) ack(ctx context.Context, endpoint *webhook.Endpoint, deliveries []webhook.ID) (succeeded map[webhook.ID]bool, err error) {
	rows, err := s.db.RunQueue.PolledRows(ctx, deliveries)
	if err != nil {
		return nil, err
	}
	rows = slices.DeleteFunc(rows, func(r store.PolledRow) bool { return r.EndpointKey != endpoint.Key })
	var successes []*store.Record
	succeeded = map[webhook.ID]bool{}
	for _, row := range rows {
		if succeeded[row.ID] = row.Status == wire.Succeeded || row.IsHeld(); row.IsHeld() {
			successes = append(successes, pollRecord(row.Row, endpoint, webhook.Outcome{StartedAt: row.PolledAt, FinishedAt: time.Now()}))
		}
	}
	if err := recordPolls(ctx, s.db, s.notify, successes); err != nil || !slices.ContainsFunc(rows, store.PolledRow.HasExpired) {
		return succeeded, err
	}
	// A timeout may have been recorded first.
	rows, err = s.db.RunQueue.PolledRows(ctx, deliveries)
	for _, row := range rows {
		succeeded[row.ID] = succeeded[row.ID] && row.Status == wire.Succeeded
	}
	return succeeded, err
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
		if endpoint := row.Endpoint(); endpoint != nil && row.HasExpired() {
			timeouts = append(timeouts, pollRecord(row.Row, endpoint, webhook.Outcome{
				StartedAt: row.PolledAt, FinishedAt: row.ExpiresAt, ErrorCode: wire.Timeout,
				ErrorMessage: fmt.Sprintf("it was polled, and not acknowledged within %v", row.ExpiresAt.Sub(row.PolledAt)),
			}))
		}
	}
	if err := recordPolls(ctx, db, notify, timeouts); err != nil {
		return false, err
	}
	return len(expired) == maxPollSize, db.RunQueue.DropPolls(ctx, expired)
}

func pollRecord(row *store.Row, endpoint *webhook.Endpoint, outcome webhook.Outcome) *store.Record {
	return &store.Record{Delivery: &row.Delivery, Outcome: outcome, Decision: webhook.Decide(&row.Delivery, endpoint, outcome)}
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
