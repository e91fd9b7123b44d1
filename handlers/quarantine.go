package handlers

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

const (
	// maxCrashes is how many deaths of its worker make a delivery a dead letter.
	maxCrashes = 10
	// The suspects share one part of a worker. The other part is more than all its other attempts need.
	suspectsPart, wholeWorker = 1 << 30, 1<<30 + 1<<20
	// An attempt that finds no room looks again this often and this long, and is then requeued.
	roomPause, roomPatience = 20 * time.Millisecond, time.Second
)

// quarantine finds the delivery that kills its worker. The more deaths a delivery has been through, the fewer
// other suspects run beside it: 128 at once after two deaths, then 64, and so on. So the innocent ones finish
// without it. The last try runs alone, so a death that makes a dead letter was no other delivery's doing.
type quarantine struct{ room *semaphore.Weighted }

func newQuarantine() quarantine { return quarantine{semaphore.NewWeighted(wholeWorker)} }

func roomFor(crashes int) int64 {
	switch triesLeft := maxCrashes - crashes; {
	case crashes < store.SuspectAfter:
		return 1
	case triesLeft > 1:
		return suspectsPart >> (triesLeft - 1)
	}
	return wholeWorker
}

// enter reports whether there is room for the attempt. Only a last try queues for it, since that holds up all the others.
func (q quarantine) enter(ctx context.Context, crashes int) bool {
	room := roomFor(crashes)
	if room == wholeWorker {
		return q.room.Acquire(ctx, room) == nil
	}
	for waited := time.Duration(0); !q.room.TryAcquire(room); waited += roomPause {
		if waited >= roomPatience || !loop.Sleep(ctx, roomPause) {
			return false
		}
	}
	return true
}

func (q quarantine) leave(crashes int) { q.room.Release(roomFor(crashes)) }

// sendSuspecting is send. For a suspect it first stores the death that may follow, since afterwards nobody
// could tell whether the attempt had begun.
func (h *Handler) sendSuspecting(ctx context.Context, row *store.Row, ready func() error) (outcome webhook.Outcome, err error) {
	if row.Crashes < store.SuspectAfter {
		return h.send(ctx, row, ready)
	}
	count := func(ctx context.Context, crashes int) error { return h.db.SetCrashes(ctx, row.AttemptID(), crashes) }
	if err = count(ctx, row.Crashes+1); err != nil {
		err = fmt.Errorf("note that the attempt begins: %w", err)
	} else if outcome, err = h.send(ctx, row, ready); err == nil {
		return outcome, nil
	}
	h.persist(row, func(ctx context.Context) error { return count(ctx, row.Crashes) })
	return outcome, err
}

// giveUp makes a dead letter of a delivery that has killed maxCrashes workers.
func (h *Handler) giveUp(row *store.Row) {
	slog.Error("a delivery keeps killing its worker; it is now a dead letter", "delivery", row.ID, "tenant", row.Event.Tenant)
	h.persist(row, func(ctx context.Context) error {
		notification, _, err := h.db.End(ctx, []*store.Row{row}, store.Ending{
			Status: wire.DeadLetter, ErrorCode: wire.Internal, ErrorMessage: "the worker died each time that it made this attempt",
		})
		h.notify(notification)
		return err
	})
}
