package coordinator

import (
	"context"
	"log/slog"
	"time"

	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/telemetry"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// stallAfter is how long due work may stand still before that is reported.
const stallAfter = 10 * time.Second

// Stall says why due deliveries are standing still. It is empty while they move.
func (c *Coordinator) Stall() string { return webhook.ValueOr(c.stall.Load(), "") }

// watch runs in every process, because the leader may be the one that is stuck.
func (c *Coordinator) watch(ctx context.Context) {
	started := time.Now()
	loop.Every(ctx, checkEvery, "check that delivery is moving", func(ctx context.Context) error {
		progress, err := c.store.Progress(ctx, protocol.WorkerTimeout)
		if err != nil {
			return err
		}
		progress.StillFor = min(progress.StillFor, time.Since(started)) // nothing moved while nothing ran
		c.setStall(stallReason(progress))
		ended, err := c.store.EndSilentWriters(ctx)
		if ended > 0 {
			slog.Warn("ended database sessions that were cut off in the middle of a write", "sessions", ended)
			telemetry.Rescued(telemetry.SilentSession)
		}
		return err
	})
}

func stallReason(p protocol.Progress) string {
	switch {
	case p.StillFor < stallAfter:
		return ""
	case !p.HasLeader:
		return "no process can lead; each one's log says what it cannot reach"
	case p.Paused:
		return "the queue is paused; resume it at /queues"
	case p.Workers == 0:
		return "no worker is running"
	}
	return "the workers complete no attempts; their logs say why"
}

func (c *Coordinator) setStall(reason string) {
	if reason == c.Stall() {
		return
	}
	c.stall.Store(&reason)
	if telemetry.SetStalled(reason != ""); reason != "" {
		slog.Warn("delivery has stalled", "reason", reason)
	} else {
		slog.Info("delivery is moving again")
	}
}
