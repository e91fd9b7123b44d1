package store

import (
	"context"
	"slices"
	"time"

	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// Replay stores replay and marks its original. It reports false if that is no longer a finished delivery.
func (s *Jobs) Replay(ctx context.Context, replay *webhook.Delivery) (wakes []protocol.Wake, stored bool, err error) {
	err = s.db.Transact(ctx, "replay a delivery", func(run db.Runner) error {
		if err := run(ctx, db.Lock(db.HistoryLock)); err != nil {
			return err
		}
		count, err := insertReplays(ctx, run, []*webhook.Delivery{replay}, "NOT "+isUnfinished("i.id"), &wakes)
		stored = count == 1
		return err
	})
	return wakes, stored, err
}

// ReplayStep stores those of replays whose originals are still dead letters that nobody has replayed.
func (s *Jobs) ReplayStep(ctx context.Context, step Step, replays []*webhook.Delivery) (wakes []protocol.Wake, err error) {
	err = s.inStep(ctx, step, func(run db.Runner) (int, error) {
		return insertReplays(ctx, run, replays, "(SELECT status FROM outstanding o WHERE o.id = i.id) = 'dead_letter' AND deliveries.replayed_at IS NULL", &wakes)
	})
	return wakes, err
}

func insertReplays(ctx context.Context, run db.Runner, replays []*webhook.Delivery, condition string, wakes *[]protocol.Wake) (int, error) {
	type row = *webhook.Delivery
	var marked []webhook.ID
	if err := run(ctx, db.Collect(db.Bulk("UPDATE deliveries SET replayed_at = i.now FROM input i WHERE deliveries.id = i.id AND "+condition+" RETURNING deliveries.id",
		db.IDs("id", replays, func(d row) webhook.ID { return d.ReplayOf }),
		db.Times("now", replays, func(d row) time.Time { return d.ID.Time() })), &marked)); err != nil {
		return 0, err
	}
	replays = keepOnly(replays, marked, func(d row) webhook.ID { return d.ReplayOf })
	return len(replays), run(ctx, insertDeliveries(replays, false, wakes)...)
}

func keepOnly(deliveries []*webhook.Delivery, wanted []webhook.ID, key func(*webhook.Delivery) webhook.ID) []*webhook.Delivery {
	slices.SortFunc(wanted, webhook.ID.Compare)
	return slices.DeleteFunc(deliveries, func(d *webhook.Delivery) bool {
		_, found := slices.BinarySearchFunc(wanted, key(d), webhook.ID.Compare)
		return !found
	})
}

// NewReplay plans a new delivery of a filled row's event, in the format that its endpoint has now.
func (r *Row) NewReplay() *webhook.Delivery {
	replay := webhook.NewDelivery(r.Event, r.Endpoint())
	replay.ReplayOf = r.ID
	return replay
}
