package maintenance

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// retentionPause is short enough that the database grows by only a small part between rounds.
func (m *Maintainer) retentionPause() time.Duration {
	const longest = 10 * time.Minute
	given := m.settings.Retention
	return min(max(min(cmp.Or(given.Finished/10, longest), cmp.Or(given.DeadLetters/10, longest)), time.Second), longest)
}

func (m *Maintainer) removeOld(ctx context.Context) error {
	retention, err := m.db.Jobs.Retention(ctx, m.settings.Retention)
	if err != nil {
		return err
	}
	now := time.Now()
	cutoffs := store.Cutoffs{Finished: now.Add(-retention.Finished), DeadLetters: now.Add(-retention.DeadLetters), Idempotent: now.Add(-store.KeyHolds)}
	if err := m.removeOldDeliveries(ctx, cutoffs, retention.Finished); err != nil {
		return err
	}
	tenants, err := m.db.Jobs.TenantsWithOldEvents(ctx, cutoffs)
	if err != nil {
		return err
	}
	for _, tenant := range tenants {
		for reached, more := (webhook.ID{}), true; more; {
			if reached, more, err = m.db.Jobs.RemoveOldEvents(ctx, cutoffs, tenant, reached, stepRows); err != nil {
				return err
			}
		}
	}
	return m.db.Jobs.RemoveLeftovers(ctx, cutoffs, now)
}

func (m *Maintainer) removeOldDeliveries(ctx context.Context, cutoffs store.Cutoffs, longestWait time.Duration) (err error) {
	expiry := store.Ending{
		Status: wire.DeadLetter, ErrorCode: wire.Expired, ErrorMessage: fmt.Sprintf("it was kept waiting for longer than %v", longestWait),
	}
	for old := (store.OldDeliveries{More: true}); old.More; {
		if old, err = m.db.Jobs.OldDeliveries(ctx, cutoffs, old.Reached, stepRows); err != nil {
			return err
		}
		if len(old.Expired) > 0 {
			notification, _, err := m.db.RunQueue.End(ctx, old.Expired, expiry)
			if err != nil {
				return err
			}
			m.notify(notification)
		}
		notification, err := m.db.Jobs.RemoveFinished(ctx, old.Removable)
		if err != nil {
			return err
		}
		m.notify(notification)
	}
	return nil
}
