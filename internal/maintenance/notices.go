package maintenance

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"slices"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/service"
	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// publishNotices turns notices into events, for their own tenants and for the operator's. One that no endpoint names is dropped.
func (m *Maintainer) publishNotices(ctx context.Context) error {
	for {
		notices, err := m.db.Jobs.Notices(ctx, stepRows)
		if err != nil || len(notices) == 0 {
			return err
		}
		settings, err := m.db.Jobs.NoticeSettings(ctx, m.settings.Notices)
		if err != nil {
			return err
		}
		batch := noticeBatch{db: m.db, operator: settings.OperatorTenant, tenants: map[string]*store.Tenant{}, failures: store.FilterErrors{}}
		for _, notice := range notices {
			if err := batch.add(ctx, notice); err != nil {
				return err
			}
		}
		switch wakes, err := m.db.Jobs.PublishNotices(ctx, notices, batch.subjects, batch.entries, batch.failures); {
		case errors.Is(err, store.ErrBusy):
		case err != nil:
			return err
		default:
			if m.notify(protocol.Notification{Wakes: wakes}); len(notices) < stepRows {
				return nil
			}
		}
	}
}

// noticeBatch gathers one commit of notices.
type noticeBatch struct {
	db       *store.Store
	operator string
	tenants  map[string]*store.Tenant

	entries []*store.Entry
	// subjects is the events whose labels and errors the entries repeat.
	subjects []store.Item
	failures store.FilterErrors
}

func (b *noticeBatch) add(ctx context.Context, notice store.Notice) error {
	audience, err := b.audience(ctx, notice)
	if err != nil || len(audience) == 0 {
		return err
	}
	for _, tenant := range audience {
		event, err := b.content(ctx, notice, tenant.ID != notice.Tenant)
		if err != nil || event.Data == nil {
			return err
		}
		event.Key, event.Tenant = webhook.NewID(), tenant.ID
		entry, err := service.Match(ctx, tenant, &event, b.failures)
		if err != nil {
			return err
		}
		b.entries = append(b.entries, entry)
	}
	return nil
}

// audience returns those of the notice's tenant and the operator's that have an endpoint which names it.
func (b *noticeBatch) audience(ctx context.Context, notice store.Notice) (audience []*store.Tenant, err error) {
	matcher := webhook.NewMatcher(&webhook.Event{Type: notice.Type})
	for _, id := range slices.Compact([]string{notice.Tenant, cmp.Or(b.operator, notice.Tenant)}) {
		if b.tenants[id] == nil {
			if b.tenants[id], err = b.db.Config.Tenant(ctx, id); err != nil {
				return nil, err
			}
		}
		if slices.ContainsFunc(b.tenants[id].Endpoints, matcher.Subscribed) {
			audience = append(audience, b.tenants[id])
		}
	}
	return audience, nil
}

// content has no data if the notice's subject is gone. The operator's copy repeats nothing that a customer can erase.
func (b *noticeBatch) content(ctx context.Context, notice store.Notice, forOperator bool) (event webhook.Event, err error) {
	event = webhook.Event{Type: notice.Type, Data: notice.Data}
	if endpoint := b.tenants[notice.Tenant].ByKey[notice.Subject]; notice.Type == webhook.TypeEndpointDisabled && endpoint != nil {
		event.Data, err = json.Marshal(wire.EndpointDisabledNotice{
			TenantID: notice.Tenant, EndpointID: endpoint.ID, URL: endpoint.Settings.URL, Reason: endpoint.DisabledReason,
		}, webhook.Verbatim)
	}
	if notice.Type != webhook.TypeDeadLetter {
		return event, err
	}
	rows, err := b.db.Log.RowsWithoutData(ctx, []webhook.ID{notice.Subject})
	if err != nil || len(rows) == 0 || rows[0].Event.IsErased() {
		return event, err
	}
	attempts, err := b.db.Log.Attempts(ctx, rows, false)
	if err != nil {
		return event, err
	}
	row := rows[0]
	d := service.ViewDelivery(row, attempts[row.ID])
	if made := attempts[row.ID]; !forOperator {
		b.subjects = append(b.subjects, store.ItemOf(row.Event))
		event.Labels, event.NoticeOf = row.Event.Labels, row.Event.Key
	} else if row.ErrorMessage == "" && len(made) > 0 {
		d.ErrorMessage = webhook.OrNil(made[len(made)-1].Summary())
	}
	event.Data, err = json.Marshal(wire.DeadLetterNotice{
		TenantID: notice.Tenant, DeliveryID: d.ID, EndpointID: d.EndpointID, EventID: d.EventID, Event: d.Event, Attempt: d.Attempt,
		StatusCode: d.StatusCode, ErrorCode: d.ErrorCode, ErrorMessage: d.ErrorMessage,
	}, webhook.Verbatim)
	return event, err
}
