package maintenance

import (
	"context"
	"errors"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/service"
	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// publishNotices turns notices into events. One that no endpoint names is dropped.
func (m *Maintainer) publishNotices(ctx context.Context) error {
	for {
		notices, err := m.db.Jobs.Notices(ctx, stepRows)
		if err != nil || len(notices) == 0 {
			return err
		}
		var entries []*store.Entry
		tenants, failures := map[string]*store.Tenant{}, store.FilterErrors{}
		for _, notice := range notices {
			if tenants[notice.Tenant] == nil {
				if tenants[notice.Tenant], err = m.db.Config.Tenant(ctx, notice.Tenant); err != nil {
					return err
				}
			}
			event, err := m.noticeEvent(ctx, tenants[notice.Tenant], notice)
			if err != nil {
				return err
			}
			if event == nil {
				continue
			}
			entry, err := service.Match(ctx, tenants[notice.Tenant], event, failures)
			if err != nil {
				return err
			}
			entries = append(entries, entry)
		}
		wakes, err := m.db.Jobs.PublishNotices(ctx, notices, entries, failures)
		m.notify(protocol.Notification{Wakes: wakes})
		if err != nil || len(notices) < stepRows {
			return err
		}
	}
}

// noticeEvent returns nil if nobody wants the notice, or its subject is gone.
func (m *Maintainer) noticeEvent(ctx context.Context, tenant *store.Tenant, notice store.Notice) (*webhook.Event, error) {
	event := &webhook.Event{Key: webhook.NewID(), Tenant: notice.Tenant, Type: notice.Type}
	if !slices.ContainsFunc(tenant.Endpoints, webhook.NewMatcher(event).Subscribed) {
		return nil, nil
	}
	var err error
	if notice.Type == webhook.TypeEndpointDisabled {
		endpoint := tenant.ByKey[notice.Subject]
		if endpoint == nil {
			return nil, nil
		}
		event.Data, err = json.Marshal(wire.EndpointDisabledNotice{EndpointID: endpoint.ID, URL: endpoint.Settings.URL, Reason: endpoint.DisabledReason}, webhook.Verbatim)
		return event, err
	}
	row, err := m.db.Log.Delivery(ctx, notice.Tenant, notice.Subject.String())
	if _, gone := errors.AsType[*webhook.Refusal](err); gone {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	attempts, err := m.db.Log.Attempts(ctx, []*store.Row{row}, false)
	if err != nil {
		return nil, err
	}
	d := service.ViewDelivery(row, attempts[row.ID])
	event.Labels = row.Event.Labels
	event.Data, err = json.Marshal(wire.DeadLetterNotice{
		DeliveryID: d.ID, EndpointID: d.EndpointID, EventID: d.EventID, Event: d.Event, Attempt: d.Attempt,
		StatusCode: d.StatusCode, ErrorCode: d.ErrorCode, ErrorMessage: d.ErrorMessage,
	}, webhook.Verbatim)
	return event, err
}
