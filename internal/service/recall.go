package service

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// checkRecaller keeps a sender's events from its customers.
func checkRecaller(caller Caller) error {
	if caller.IsPortal() {
		return webhook.Forbidden("a portal link cannot recall or erase events; ask whoever gave you the link")
	}
	return nil
}

// Recall stops an event for good: over all tenants, each that has this id. It is safe to repeat.
func (s *Service) Recall(ctx context.Context, caller Caller, tenant, id string) (wire.Recall, error) {
	events, cancelled, err := s.recall(ctx, caller, tenant, id, false)
	if err != nil {
		return wire.Recall{}, err
	}
	reached := map[string]wire.Reach{}
	for part := range slices.Chunk(events, store.StepRows) {
		rows, err := s.db.Log.RowsOfEvents(ctx, part)
		if err != nil {
			return wire.Recall{}, err
		}
		progress, err := s.db.RunQueue.ProgressOf(ctx, rows, time.Now())
		if err != nil {
			return wire.Recall{}, err
		}
		for _, row := range rows {
			reach := reached[row.Event.Tenant]
			switch {
			case row.Status == wire.Succeeded:
				reach.DeliveredTo = append(reach.DeliveredTo, row.EndpointID)
			case progress[row.ID].InFlight:
				reach.InFlightTo = append(reach.InFlightTo, row.EndpointID)
			default:
				continue
			}
			reached[row.Event.Tenant] = reach
		}
	}
	recall := wire.Recall{Cancelled: cancelled}
	for _, id := range slices.Sorted(maps.Keys(reached)) {
		reach := wire.Reach{TenantID: id, DeliveredTo: distinct(reached[id].DeliveredTo), InFlightTo: distinct(reached[id].InFlightTo)}
		recall.DeliveredTo, recall.InFlightTo = append(recall.DeliveredTo, reach.DeliveredTo...), append(recall.InFlightTo, reach.InFlightTo...)
		if tenant == webhook.AllTenants {
			recall.Tenants = append(recall.Tenants, reach)
		}
	}
	recall.DeliveredTo, recall.InFlightTo = distinct(recall.DeliveredTo), distinct(recall.InFlightTo)
	return recall, nil
}

func distinct(ids []string) []string { return slices.Compact(slices.Sorted(slices.Values(ids))) }

// Erase recalls an event, and removes its data, its labels and what receivers answered.
func (s *Service) Erase(ctx context.Context, caller Caller, tenant, id string) error {
	_, _, err := s.recall(ctx, caller, tenant, id, true)
	return err
}

func (s *Service) recall(ctx context.Context, caller Caller, tenant, id string, erase bool) (events []store.Item, cancelled int, err error) {
	if err := checkRecaller(caller); err != nil {
		return nil, 0, err
	}
	found, err := s.db.Log.EventsNamed(ctx, tenant, id)
	if err != nil {
		return nil, 0, err
	}
	for _, event := range found {
		events = append(events, store.ItemOf(event))
	}
	for left := events; len(left) > 0; {
		done, err := s.db.Jobs.Recall(ctx, left, erase)
		if errors.Is(err, store.ErrBusy) && loop.Sleep(ctx, lockedPause) {
			continue
		} else if err != nil {
			return nil, 0, err
		}
		s.notify(done.Notification)
		left, cancelled = done.Left, cancelled+len(done.Deliveries)
	}
	return events, cancelled, nil
}

// BulkRecall makes a job that recalls, or erases, each event that matches now.
func (s *Service) BulkRecall(ctx context.Context, caller Caller, tenant string, kind wire.JobKind, in wire.EventSelection, start Start) (wire.Job, error) {
	f, err := eventFilter(tenant, in.Type, in.Labels, in.Since, in.Until)
	if err := cmp.Or(checkRecaller(caller), err); err != nil {
		return wire.Job{}, err
	}
	if f.Type == "" && len(f.Labels) == 0 && in.Since.IsZero() && in.Until.IsZero() {
		return wire.Job{}, webhook.Invalid("", "the selection is empty, and would take every event; give a type, a label, since or until")
	}
	return s.startJob(ctx, kind, f, in.DryRun, start)
}
