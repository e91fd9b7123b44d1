package service

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

const maxLabelFilters = 10

// filter checks a query, and turns its names into keys.
func (s *Service) filter(ctx context.Context, tenant string, q wire.DeliveryQuery) (f store.DeliveryFilter, err error) {
	f = store.DeliveryFilter{Tenant: tenant, Type: strings.TrimSpace(q.Event), EventID: strings.TrimSpace(q.EventID), Labels: q.Labels, Unresolved: q.Unresolved, Before: webhook.LastID}
	if err := cmp.Or(checkTypeFilter("event", f.Type), webhook.CheckText("eventId", f.EventID, 255),
		webhook.CheckText("endpointId", q.EndpointID, 255), checkLabelFilters(q.Labels), setTimeRange(&f, q.Since, q.Until)); err != nil {
		return f, err
	}
	if q.Status != "" {
		if f.Status, err = webhook.Choose("status", q.Status, wire.Statuses...); err != nil {
			return f, err
		}
	}
	if q.ErrorCode != "" {
		if f.ErrorCode, err = webhook.Choose("errorCode", q.ErrorCode, wire.ErrorCodes...); err != nil {
			return f, err
		}
	}
	if q.EndpointID != "" {
		f.Endpoints, err = s.db.Config.EndpointKeys(ctx, tenant, strings.TrimSpace(q.EndpointID))
		if f.Endpoints == nil {
			f.Endpoints = []webhook.ID{}
		}
	}
	return f, err
}

func checkTypeFilter(field, eventType string) error {
	if strings.Contains(eventType, "*") {
		return webhook.Invalid(field, "takes one type, not a pattern")
	}
	return webhook.CheckText(field, eventType, 255)
}

func checkLabelFilters(labels []string) error {
	for i, label := range labels {
		if !strings.Contains(label, ":") || i >= maxLabelFilters {
			return webhook.Invalid("label", "must be written name:value, at most %d times", maxLabelFilters)
		}
		if err := webhook.CheckText("label", label, 511); err != nil {
			return err
		}
	}
	return nil
}

// setTimeRange includes both ends.
func setTimeRange(f *store.DeliveryFilter, since, until wire.Time) error {
	if !since.IsZero() {
		f.After = webhook.FirstIDAt(since.Std())
	}
	if !until.IsZero() {
		if until.Std().Before(since.Std()) {
			return webhook.Invalid("until", "is before the start; swap them")
		}
		f.Before = webhook.FirstIDAt(until.Std().Add(time.Millisecond))
	}
	return nil
}

// Deliveries lists the delivery log.
func (s *Service) Deliveries(ctx context.Context, tenant string, q wire.DeliveryQuery) (page wire.Page[wire.Delivery], err error) {
	before, limit, err := pageBounds(q.PageQuery)
	if err != nil {
		return page, err
	}
	f, err := s.filter(ctx, tenant, q)
	if err != nil {
		return page, err
	}
	if before.Compare(f.Before) < 0 {
		f.Before = before
	}
	rows, more, err := s.db.Log.Deliveries(ctx, f, limit)
	if err != nil {
		return page, err
	}
	view, err := s.deliveryViewer(ctx, false, rows...)
	return pageOf(rows, more, view, func(r *store.Row) string { return r.ID.String() }), err
}

// EndpointDeliveries lists the log of an endpoint that exists.
func (s *Service) EndpointDeliveries(ctx context.Context, tenant, id string, q wire.DeliveryQuery) (page wire.Page[wire.Delivery], err error) {
	if _, _, err := s.find(ctx, tenant, id); err != nil {
		return page, err
	}
	if q.EndpointID != "" && q.EndpointID != id {
		return page, webhook.Invalid("endpointId", "differs from the endpoint in the path; leave it out")
	}
	q.EndpointID = id
	return s.Deliveries(ctx, tenant, q)
}

// Delivery returns one delivery with its attempts.
func (s *Service) Delivery(ctx context.Context, tenant, id string) (wire.Delivery, error) {
	row, err := s.db.Log.Delivery(ctx, tenant, id)
	if err != nil {
		return wire.Delivery{}, err
	}
	view, err := s.deliveryViewer(ctx, true, row)
	return view(row), err
}

// DeliveriesByID returns those of the deliveries that exist, in any tenant, without their payloads.
func (s *Service) DeliveriesByID(ctx context.Context, ids []webhook.ID) ([]DeliveryInQueue, error) {
	rows, err := s.db.Log.RowsWithoutData(ctx, ids)
	if err != nil {
		return nil, err
	}
	views, err := s.viewDeliveries(ctx, rows)
	found := make([]DeliveryInQueue, len(views))
	for i, row := range rows {
		if found[i] = (DeliveryInQueue{views[i], row.Attempts, wire.Time(row.FailedAt)}); row.Endpoint() != nil && !row.LastChance && row.Status.Unfinished() {
			found[i].MaxRetries = max(row.Attempts, row.ScheduleFrom+len(row.Endpoint().RetryDelaysMs()))
		}
	}
	return found, err
}

// DeliveryInQueue is a delivery with what asynqmon shows besides.
type DeliveryInQueue struct {
	wire.Delivery
	// MaxRetries is how many attempts may follow its first.
	MaxRetries int
	FailedAt   wire.Time
}

// viewDeliveries takes rows that were loaded without their data.
func (s *Service) viewDeliveries(ctx context.Context, rows []*store.Row) ([]wire.Delivery, error) {
	view, err := s.deliveryViewer(ctx, false, rows...)
	views := make([]wire.Delivery, len(rows))
	for i, row := range rows {
		views[i] = view(row)
		views[i].Payload = nil
	}
	return views, err
}

// deliveryViewer reads the attempts, waits and replays of rows, and returns the function that shows each with its own.
func (s *Service) deliveryViewer(ctx context.Context, allAttempts bool, rows ...*store.Row) (func(*store.Row) wire.Delivery, error) {
	attempts, attemptsErr := s.db.Log.Attempts(ctx, rows, allAttempts)
	progress, progressErr := s.db.RunQueue.ProgressOf(ctx, rows, time.Now())
	replays, replaysErr := s.db.Log.LatestReplays(ctx, rows)
	return func(r *store.Row) wire.Delivery {
		view := ViewDelivery(r, attempts[r.ID])
		if view.WaitingFor, view.InFlight = webhook.OrNil(progress[r.ID].Wait), progress[r.ID].InFlight; !allAttempts {
			view.Attempts = nil
		}
		if replay, replayed := replays[r.ID]; replayed {
			view.ReplayedAs = new(replay.String())
		}
		return view
	}, cmp.Or(attemptsErr, progressErr, replaysErr)
}

// ViewDelivery is a filled row as the API shows it, without the reason that it waits, or its replay.
func ViewDelivery(r *store.Row, attempts []webhook.Attempt) wire.Delivery {
	view := wire.Delivery{
		ID: r.ID.String(), TenantID: r.Event.Tenant, Event: r.Event.Type, EventID: r.EventID(), EndpointID: r.EndpointID,
		Profile: r.Format.Profile.Name, Labels: r.Event.Labels, ReplayedAt: wire.Time(r.ReplayedAt), Status: r.Status, Attempt: r.Attempts,
		CreatedAt: wire.Time(r.ID.Time()), NextAttemptAt: wire.Time(r.DueAt), Attempts: []wire.Attempt{},
		IsTest: r.Event.IsTest, EndpointDeleted: r.Endpoint() == nil, Resolution: webhook.OrNil(r.Resolution),
	}
	if r.Event.IsRecalled() {
		view.Resolution = new(wire.Recalled)
	}
	view.Payload, _ = r.Body() // one that cannot be rendered shows as null, and its attempt says why
	if !r.ReplayOf.IsZero() {
		view.ReplayOf = new(r.ReplayOf.String())
	}
	for _, attempt := range attempts {
		last := attempt.View()
		view.Attempts, view.Result, view.DeliveredAt = append(view.Attempts, last), last.Result, last.FinishedAt
	}
	if r.ErrorMessage != "" {
		view.ErrorCode, view.ErrorMessage = &r.ErrorCode, &r.ErrorMessage
	}
	return view
}
