// Package chores is the background work that the leading process does for all: jobs, notices,
// retention and endpoints' health. Each chore works in small steps from what the rows say, so another
// leader can take over at any point.
package chores

import (
	"context"
	"sync"
	"time"

	"github.com/recapito-dev/recapito/internal/dispatch"
	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/webhook"
)

const (
	stepRows  = 500
	pollPause = 200 * time.Millisecond
)

// Settings are the operator's choices.
type Settings struct {
	Retention store.Retention
	// DisableAfter is zero for never.
	DisableAfter time.Duration
}

// Chores implements queue.Chores.
type Chores struct {
	db       *store.Store
	report   func(webhook.News)
	settings Settings

	tallies tallies
	deleted chan webhook.ID
	health  chan []webhook.EndpointHealth
}

// New returns chores that do nothing until Run.
func New(db *store.Store, report func(webhook.News), settings Settings) *Chores {
	return &Chores{
		db: db, report: report, settings: settings, tallies: tallies{counts: map[tenantSeries]int{}},
		deleted: make(chan webhook.ID, 1024), health: make(chan []webhook.EndpointHealth, 1),
	}
}

// Run does the chores until ctx ends.
func (c *Chores) Run(ctx context.Context) {
	var all sync.WaitGroup
	all.Go(func() { loop.Every(ctx, pollPause, "run a job", c.runJobs) })
	all.Go(func() { loop.Every(ctx, pollPause, "publish notices", c.publishNotices) })
	all.Go(func() { loop.Every(ctx, c.retentionPause(), "remove old rows", c.removeOld) })
	all.Go(func() { loop.Every(ctx, pollPause, "save endpoints' health", c.keepHealth) })
	all.Go(func() { loop.Every(ctx, pollPause, "cancel a deleted endpoint's deliveries", c.cancelDeleted) })
	all.Go(func() { loop.Every(ctx, time.Second, "save the console's tallies", c.saveTallies) })
	all.Go(func() { loop.Every(ctx, pollPause, "refresh the database's statistics", c.db.AnalyzeOutgrown) })
	all.Wait()
}

// EndpointDeleted implements queue.Chores. What it drops, the leader's sweep brings again.
func (c *Chores) EndpointDeleted(endpoint webhook.ID) {
	select {
	case c.deleted <- endpoint:
	default:
	}
}

// cancelDeleted finishes what a DELETE left: a large backlog, or a publish that was under way.
func (c *Chores) cancelDeleted(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case endpoint := <-c.deleted:
			// Its own news would bring the endpoint here once more for each step.
			more, err := dispatch.CancelSome(ctx, c.db, func(news webhook.News) { c.report(webhook.News{Changed: news.Changed}) }, endpoint)
			if err != nil {
				return err
			}
			if more {
				c.EndpointDeleted(endpoint)
			}
		}
	}
}
