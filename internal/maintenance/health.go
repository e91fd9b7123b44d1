package maintenance

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/recapito-dev/recapito/internal/webhook"
)

// SaveHealth implements coordinator.Maintenance.
func (m *Maintainer) SaveHealth(take func() []webhook.EndpointHealth) {
	if len(m.health) > 0 {
		return
	}
	if changed := take(); len(changed) > 0 {
		m.health <- changed
	}
}

// keepHealth also follows outages, which are in the same rows. One writer of those cannot deadlock.
func (m *Maintainer) keepHealth(ctx context.Context) (err error) {
	for nextLook := time.After(0); ; {
		select {
		case <-nextLook:
			started := time.Now()
			if m.outagesReached, err = m.followOutages(ctx, m.outagesReached); err != nil {
				return err
			}
			nextLook = time.After(outagePause + outageIdlePart*time.Since(started))
		case <-ctx.Done():
			return nil
		case changed := <-m.health:
			if err := m.db.RunQueue.SaveHealth(ctx, changed); err != nil {
				return err
			}
			for _, e := range changed {
				if err := m.disableIfHopeless(ctx, e); err != nil {
					return err
				}
			}
		}
	}
}

// disableIfHopeless measures from the first failure to the latest, so one failure and then silence is not enough.
func (m *Maintainer) disableIfHopeless(ctx context.Context, e webhook.EndpointHealth) error {
	limit := m.settings.DisableAfter
	if limit == 0 || e.FailingSince.IsZero() || e.LastFailureAt.Sub(e.FailingSince) < limit || !e.Endpoint.Active() {
		return nil
	}
	reason := fmt.Sprintf("every attempt has failed since %s, for longer than %v", e.FailingSince.UTC().Format(time.RFC3339), limit)
	notification, err := m.db.RunQueue.SwitchOff(ctx, e.Endpoint, reason, true)
	if notification.Size() > 0 {
		slog.Info("endpoint switched off", "tenant", e.Endpoint.Tenant, "endpoint", e.Endpoint.ID, "reason", reason)
		m.notify(notification)
	}
	return err
}
