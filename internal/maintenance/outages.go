package maintenance

import (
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
	// outagesPerLook bounds a read and its commit. The next look goes on from there.
	outagesPerLook = 1000
)

// turning is an outage that has just begun or ended.
type turning struct {
	endpoint *webhook.Endpoint
	outage   webhook.Outage
}

// followOutages begins and ends outages, each with its notice. It looks at the endpoints after the given one, and returns where to go on.
func (m *Maintainer) followOutages(ctx context.Context, after webhook.ID) (reached webhook.ID, err error) {
	troubled, err := m.db.Jobs.Troubled(ctx, after, outagesPerLook)
	if err != nil {
		return after, err
	}
	if len(troubled) == 0 {
		return reached, nil
	}
	if len(troubled) == outagesPerLook {
		reached = troubled[len(troubled)-1].Key
	}
	settings, err := m.db.Jobs.NoticeSettings(ctx, m.settings.Notices)
	if err != nil {
		return reached, err
	}
	var changes []store.OutageChange
	var turns []turning
	for _, t := range troubled {
		next := t.Outage.Next(t.Health, settings.FailingAfter, time.Now())
		if next == t.Outage {
			continue
		}
		tenant, err := m.db.Config.TenantAt(ctx, t.Tenant, t.TenantVersion)
		if err != nil {
			return reached, err
		}
		switch endpoint := tenant.ByKey[t.Key]; {
		case endpoint == nil || !endpoint.Active(): // whoever switched it off knows, and nothing can be learnt of it meanwhile
		case next.IsOpen() == t.Outage.IsOpen():
			changes = append(changes, store.OutageChange{Endpoint: t.Key, Outage: next})
		default:
			turns = append(turns, turning{endpoint, next})
		}
	}
	announced, err := m.announce(ctx, turns)
	if err != nil {
		return reached, err
	}
	return reached, m.db.Jobs.SaveOutages(ctx, append(changes, announced...))
}

func (m *Maintainer) announce(ctx context.Context, turns []turning) ([]store.OutageChange, error) {
	keys, changes := make([]webhook.ID, len(turns)), make([]store.OutageChange, len(turns))
	for i, t := range turns {
		keys[i] = t.endpoint.Key
	}
	facts, err := m.db.Jobs.OutageFacts(ctx, keys)
	for i := 0; i < len(turns) && err == nil; i++ {
		changes[i], err = withNotice(turns[i].endpoint, turns[i].outage, facts[keys[i]])
	}
	return changes, err
}

func withNotice(e *webhook.Endpoint, outage webhook.Outage, facts *store.OutageFacts) (change store.OutageChange, err error) {
	if outage.IsOpen() || facts.LastError.FinishedAt.After(outage.Since) { // by its end, all that failed may have succeeded
		outage.LastError = lastError(facts.LastError)
	}
	change = store.OutageChange{Endpoint: e.Key, Outage: outage, Notice: &store.Notice{Tenant: e.Tenant, Type: webhook.TypeEndpointFailing, Subject: e.Key}}
	if !outage.IsOpen() {
		if change.Notice.Type = webhook.TypeEndpointRecovered; webhook.ValueOr(e.Settings.AutoRecover, false) {
			change.Job = autoRecovery(e, outage)
		}
	}
	slog.Info("an endpoint's outage has begun or ended", "notice", change.Notice.Type, "tenant", e.Tenant, "endpoint", e.ID, "since", outage.Since)
	change.Notice.Data, err = json.Marshal(wire.OutageNotice{
		TenantID: e.Tenant, EndpointID: e.ID, URL: e.Settings.URL, FailingSince: wire.Time(outage.Since),
		LastError: outage.LastError, Waiting: facts.Waiting, DeadLetters: facts.DeadLetters,
	}, webhook.Verbatim)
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
