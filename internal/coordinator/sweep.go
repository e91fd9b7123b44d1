package coordinator

import (
	"context"
	"slices"
	"time"

	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/schedule"
)

const (
	// A sweep goes into the leader's inbox in parts, since a full inbox drops completions.
	sweepPart, sweepPartPause = mailboxEntries / 10, 10 * time.Millisecond
	// A costly sweep is followed by fifty times its length of rest, up to four of the usual pauses.
	sweepIdlePart, sweepMostPauses = 50, 4
)

// sweep wakes every endpoint that is due soon. That starts a new leader off, covers for a lost wake, and brings back
// the endpoints that the scheduler has forgotten.
func (c *Coordinator) sweep(ctx context.Context, inbox *mailbox) error {
	for {
		started := time.Now()
		wakes, err := c.store.Backlogs(ctx, started.Add(schedule.Horizon))
		if err != nil {
			return err
		}
		for part := range slices.Chunk(wakes, sweepPart) {
			for inbox.size() >= sweepPart {
				if !loop.Sleep(ctx, sweepPartPause) {
					return nil
				}
			}
			inbox.put(protocol.Notification{Wakes: part})
		}
		if !loop.Sleep(ctx, min(c.sweepPause+sweepIdlePart*time.Since(started), sweepMostPauses*c.sweepPause)) {
			return nil
		}
	}
}
