package queue

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/schedule"
	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/webhook"
)

const (
	campaignPause = 250 * time.Millisecond
	sweepPause    = 2 * time.Second
)

// Chores is the work, besides releasing, that one process does for all. Only Run may block.
type Chores interface {
	Run(ctx context.Context)
	// EndpointDeleted asks for the endpoint's unfinished deliveries to be cancelled.
	EndpointDeleted(endpoint webhook.ID)
	// Attempted is told of each recorded attempt.
	Attempted(endpoint *webhook.Endpoint, attempt protocol.Completion)
	// SaveHealth calls take if it is ready for more.
	SaveHealth(take func(limit int) []webhook.EndpointHealth)
}

// Lead tries to be the process that releases deliveries, until ctx ends. Every process runs it; worker
// is this one's id as a worker, if it is one.
func (q *Queue) Lead(ctx context.Context, db *store.Store, worker webhook.ID, chores Chores) {
	loop.Every(ctx, campaignPause, "release deliveries", func(ctx context.Context) error {
		leadership, err := db.Lead(ctx)
		if leadership == nil {
			return err
		}
		defer leadership.Resign()
		slog.Debug("this process now leads")

		r := &releaser{
			queue: q, db: db, leadership: leadership, chores: chores, self: worker,
			scheduler: schedule.New(), inbox: newMailbox(), mirror: newMirror(q, db), pulses: map[webhook.ID]pulse{},
		}
		q.inbox.Store(r.inbox)
		defer q.inbox.Store(nil)

		var helpers sync.WaitGroup
		defer helpers.Wait()
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		missedNews := loop.NewSignal()
		helpers.Go(func() { q.receiveNews(ctx, r.inbox, missedNews.Raise) })
		helpers.Go(func() { sweep(ctx, db, r.inbox, missedNews) })
		helpers.Go(func() { r.mirror.run(ctx) })
		helpers.Go(func() { chores.Run(ctx) })
		return r.run(ctx)
	})
}

// sweep tells the leader of every endpoint with unfinished deliveries, which covers for any lost notification.
func sweep(ctx context.Context, db *store.Store, inbox *mailbox, missedNews loop.Signal) {
	for ctx.Err() == nil {
		started := time.Now()
		wakes, err := db.Backlogs(ctx)
		if err != nil && ctx.Err() == nil {
			slog.Warn("could not look for due deliveries", "error", err)
		}
		inbox.put(protocol.Notification{Wakes: wakes})
		select {
		case <-ctx.Done():
		case <-missedNews:
		case <-time.After(min(sweepPause+50*time.Since(started), 4*sweepPause)): // less often where it is costly
		}
	}
}
