package app

import (
	"context"
	"log/slog"
	"time"

	"github.com/recapito-dev/recapito/internal/loop"
)

const (
	// pausePerCounter has the counters of many tenants saved less often.
	pausePerCounter = 2 * time.Millisecond
	longestPause    = 30 * time.Second
	// lastSave is what a stopping process can spare.
	lastSave = 500 * time.Millisecond
)

// saveCounters stores this process's counts of attempts until ctx ends, and once more then.
func (p *process) saveCounters(ctx context.Context) {
	saving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	context.AfterFunc(ctx, func() { time.AfterFunc(lastSave, stop) })
	for rows, running := 0, true; running; {
		running = loop.Sleep(ctx, min(time.Second+time.Duration(rows)*pausePerCounter, longestPause))
		var err error
		if rows, err = p.db.Log.SaveCounters(saving); err != nil {
			slog.Warn("could not save the charts' counters", "error", err)
		}
	}
}
