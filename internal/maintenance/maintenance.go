// Package maintenance is the background work that the leading process does for all: jobs, notices,
// retention, and endpoints' health and outages. Each part works in small steps from what the rows say, so another
// leader can take over at any point.
package maintenance

import (
	"context"
	"sync"
	"time"

	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/service"
	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/webhook"
)

const (
	stepRows  = store.StepRows
	idlePause = 200 * time.Millisecond
)

// Settings are the operator's choices.
type Settings struct {
	Retention store.Retention
	Notices   store.NoticeSettings
	// DisableAfter is zero for never.
	DisableAfter time.Duration
}

// Maintainer implements coordinator.Maintenance.
type Maintainer struct {
	db       *store.Store
	notify   func(protocol.Notification)
	settings Settings

	since   time.Time
	deleted chan webhook.ID
	health  chan []webhook.EndpointHealth
	// outagesReached outlasts an error, so that one page of endpoints cannot hold up the rest.
	outagesReached webhook.ID
}

// New returns a Maintainer that does nothing until Run.
func New(db *store.Store, notify func(protocol.Notification), settings Settings) *Maintainer {
	return &Maintainer{
		db: db, notify: notify, settings: settings, since: time.Now(),
		deleted: make(chan webhook.ID, 1024), health: make(chan []webhook.EndpointHealth, 1),
	}
}

// Run does the work until ctx ends.
func (m *Maintainer) Run(ctx context.Context) {
	var all sync.WaitGroup
	all.Go(func() { loop.Every(ctx, idlePause, "run a job", m.runJobs) })
	all.Go(func() { loop.Every(ctx, idlePause, "list a job's rows", m.listJobs) })
	all.Go(func() { loop.Every(ctx, idlePause, "publish notices", m.publishNotices) })
	all.Go(func() { loop.Every(ctx, m.retentionPause(), "remove old rows", m.removeOld) })
	all.Go(func() { loop.Every(ctx, idlePause, "save endpoints' health", m.keepHealth) })
	all.Go(func() { loop.Every(ctx, idlePause, "cancel a deleted endpoint's deliveries", m.cancelDeleted) })
	all.Go(func() { loop.Every(ctx, idlePause, "refresh the database's statistics", m.db.Jobs.AnalyzeOutgrown) })
	all.Go(func() { loop.Every(ctx, 5*time.Second, "finish an interrupted publish", m.writePlanned) })
	all.Go(func() { loop.Every(ctx, idlePause, "time out polled deliveries", m.expirePolls) })
	all.Wait()
}

// EndpointDeleted implements coordinator.Maintenance. What it drops, the leader's sweep brings again.
func (m *Maintainer) EndpointDeleted(endpoint webhook.ID) {
	select {
	case m.deleted <- endpoint:
	default:
	}
}

// cancelDeleted finishes what a DELETE left: a large backlog, or a publish that was under way.
func (m *Maintainer) cancelDeleted(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case endpoint := <-m.deleted:
			// Its own notification would bring the endpoint here once more for each step.
			more, err := service.CancelSome(ctx, m.db, func(notification protocol.Notification) {
				m.notify(protocol.Notification{Changed: notification.Changed})
			}, endpoint)
			if err != nil {
				return err
			}
			if more {
				m.EndpointDeleted(endpoint)
			}
		}
	}
}

func (m *Maintainer) writePlanned(ctx context.Context) error {
	wakes, err := m.db.RunQueue.WritePlanned(ctx)
	m.notify(protocol.Notification{Wakes: wakes})
	return err
}

// ackGrace is how long a new leader leaves alone what was polled before its time. An outage may have held up the acknowledgements.
const ackGrace = 5 * time.Second

func (m *Maintainer) expirePolls(ctx context.Context) (err error) {
	since := m.since
	if time.Since(since) > ackGrace {
		since = time.UnixMilli(0)
	}
	for more := true; more && err == nil; {
		more, err = service.ExpirePolls(ctx, m.db, m.notify, since)
	}
	return err
}
