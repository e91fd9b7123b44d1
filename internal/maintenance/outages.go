package maintenance

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"log/slog"
	"time"

	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

const (
	outagePause = 250 * time.Millisecond
	// Where many endpoints fail, following them takes about a tenth of the time.
	outageIdlePart = 10
	// outagesPerLook bounds a commit. The rest wait for the next look.
	outagesPerLook = 200
)

// followOutages begins and ends outages, each with its notice.
func (m *Maintainer) followOutages(ctx context.Context) error {
	troubled, err := m.db.Jobs.Troubled(ctx)
	if err != nil || len(troubled) == 0 {
		return err
	}
	settings, err := m.db.Jobs.NoticeSettings(ctx, m.settings.Notices)
	if err != nil {
		return err
	}
	var changes []store.OutageChange
	for _, t := range troubled {
		next := t.Outage.Next(t.Health, settings.FailingAfter, time.Now())
		if next == t.Outage || len(changes) == outagesPerLook {
			continue
		}
		tenant, err := m.db.Config.TenantAt(ctx, t.Tenant, t.TenantVersion)
		if err != nil {
			return err
		}
		// Whoever switched it off knows, and nothing can be learnt of it meanwhile.
		if endpoint := tenant.ByKey[t.Key]; endpoint != nil && endpoint.Active() {
			change, err := m.changeOutage(ctx, endpoint, t.Outage, next)
			if err != nil {
				return err
			}
			changes = append(changes, change)
		}
	}
	return m.db.Jobs.SaveOutages(ctx, changes)
}

func (m *Maintainer) changeOutage(ctx context.Context, e *webhook.Endpoint, before, next webhook.Outage) (change store.OutageChange, err error) {
	change = store.OutageChange{Endpoint: e.Key, Outage: next}
	if next.IsOpen() == before.IsOpen() {
		return change, nil
	}
	last, err := m.db.Jobs.LastError(ctx, e.Key)
	if err != nil {
		return change, err
	}
	if next.IsOpen() || last.FinishedAt.After(next.Since) { // by its end, all that failed may have succeeded
		change.Outage.LastError = lastError(last)
	}
	change.Notice = &store.Notice{Tenant: e.Tenant, Type: webhook.TypeEndpointFailing, Subject: e.Key}
	if !next.IsOpen() {
		if change.Notice.Type = webhook.TypeEndpointRecovered; webhook.ValueOr(e.Settings.AutoRecover, false) {
			change.Job = autoRecovery(e, next)
		}
	}
	slog.Info("an endpoint's outage has begun or ended", "notice", change.Notice.Type, "tenant", e.Tenant, "endpoint", e.ID, "since", next.Since)
	change.Notice.Data, err = m.outageNotice(ctx, e, change.Outage)
	return change, err
}

func autoRecovery(e *webhook.Endpoint, outage webhook.Outage) *store.Job {
	return store.NewJob(wire.RecoverJob, store.DeliveryFilter{
		Tenant: e.Tenant, Endpoints: []webhook.ID{e.Key},
		// A slow success from before the first failures puts the outage's start later, by at most this.
		FailedSince: outage.Since.Add(-e.Timeout()),
		// An event that the receiver always refuses would otherwise begin a new outage after each recovery.
		MaxAttempts: 2 * (1 + len(e.RetryDelaysMs())),
	})
}

func lastError(a webhook.Attempt) wire.LastError {
	return wire.LastError{StatusCode: webhook.OrNil(a.StatusCode), ErrorCode: webhook.OrNil(a.ErrorCode), ErrorMessage: webhook.OrNil(a.Summary())}
}

func (m *Maintainer) outageNotice(ctx context.Context, e *webhook.Endpoint, outage webhook.Outage) ([]byte, error) {
	keys := []webhook.ID{e.Key}
	figures, figuresErr := m.db.RunQueue.EndpointFigures(ctx, keys, store.NoCap)
	deadLetters, countErr := m.db.Log.CountDeliveries(ctx, store.DeliveryFilter{Tenant: e.Tenant, Endpoints: keys, Unresolved: true}, store.NoCap)
	if err := cmp.Or(figuresErr, countErr); err != nil {
		return nil, err
	}
	return json.Marshal(wire.OutageNotice{
		TenantID: e.Tenant, EndpointID: e.ID, URL: e.Settings.URL, FailingSince: wire.Time(outage.Since),
		LastError: outage.LastError, Waiting: figures[e.Key].Backlog, DeadLetters: deadLetters,
	}, webhook.Verbatim)
}
