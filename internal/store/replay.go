package store

import (
	"context"
	"slices"
	"time"

	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// replay stores the replays of those originals that are as they were read, and marks those. The caller holds the history lock,
// so no recall can come between the check of the event and the commit.
func (s *Jobs) replay(ctx context.Context, run db.Runner, originals []*Row, replays []*webhook.Delivery, done *Applied) error {
	if len(originals) == 0 {
		return nil
	}
	var settled, marked []webhook.ID
	failed := slices.DeleteFunc(slices.Clone(originals), func(r *Row) bool {
		if r.Status == wire.Succeeded {
			settled = append(settled, r.ID)
		}
		return r.Status == wire.Succeeded
	})
	resolve := db.Bulk("UPDATE outstanding SET resolution = 'replayed' FROM input i WHERE "+s.isAsRead()+" RETURNING outstanding.id", stateColumns(failed)...)
	if err := run(ctx, db.Collect(resolve, &settled)); err != nil {
		return err
	}
	originals, now := keepOnly(originals, settled, func(r *Row) webhook.ID { return r.ID }), time.Now()
	if err := run(ctx, db.Collect(db.Bulk(`UPDATE deliveries SET replayed_at = i.now FROM input i
		WHERE deliveries.id = i.id AND coalesce(deliveries.replayed_at, 0) = coalesce(i.replayed_at, 0)
		AND (SELECT recalled_at FROM events e WHERE e.tenant = deliveries.tenant AND e.key = deliveries.event_key) IS NULL RETURNING deliveries.id`,
		rowIDs(originals),
		db.Times("replayed_at", originals, func(r *Row) time.Time { return r.ReplayedAt }),
		db.Times("now", originals, func(*Row) time.Time { return now })), &marked)); err != nil {
		return err
	}
	done.Deliveries, done.Replays = append(done.Deliveries, marked...), keepOnly(replays, marked, func(d *webhook.Delivery) webhook.ID { return d.ReplayOf })
	return run(ctx, insertDeliveries(done.Replays, false, &done.Notification.Wakes)...)
}
