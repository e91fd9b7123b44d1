// Package coordinator decides which process leads, and is that leader: it releases due deliveries into tasks,
// frees their slots when they complete, and rescues those that a fault has stranded. It knows no SQL and no Redis.
// docs/architecture.md follows one delivery through it.
package coordinator

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/telemetry"
	"github.com/recapito-dev/recapito/internal/webhook"
)

const (
	// leaseLength is how long the others wait for a leader that has gone silent.
	leaseLength   = 6 * time.Second
	campaignPause = 250 * time.Millisecond
	// backOff gives the other processes the first try, after this one has failed as the leader.
	backOff       = time.Second
	resignTimeout = time.Second
)

// Store is the database, which is the truth. store.RunQueue documents each call.
type Store interface {
	AcquireLease(ctx context.Context, leader webhook.ID, length time.Duration) (bool, error)
	RenewLease(ctx context.Context, leader webhook.ID, length time.Duration, moving bool) (protocol.Status, error)
	Resign(ctx context.Context, leader webhook.ID) error
	StartTerm(ctx context.Context, leader webhook.ID, dead []webhook.ID) (term int64, claimed []protocol.InFlight, err error)
	Backlogs(ctx context.Context, until time.Time) ([]protocol.Wake, error)
	Endpoints(ctx context.Context, keys []webhook.ID) ([]webhook.EndpointHealth, error)
	Fetch(ctx context.Context, requests []*protocol.FetchRequest) error
	FetchGroups(ctx context.Context, requests []*protocol.GroupRequest) error
	SetPaused(ctx context.Context, paused bool) error
	Progress(ctx context.Context, alive time.Duration) (protocol.Progress, error)
	EndSilentWriters(ctx context.Context) (ended int, err error)
}

// Queue carries tasks and notifications, and may lose any of them. queue.Queue documents each call.
type Queue interface {
	HoldOwnership(ctx context.Context) error
	Enqueue(ctx context.Context, task protocol.Task) error
	Missing(ctx context.Context, tasks []webhook.ID) ([]webhook.ID, error)
	MirrorPause(ctx context.Context, paused bool) (pausedFromOutside bool, err error)
	Publish(ctx context.Context, notification protocol.Notification) error
	WakePollers(ctx context.Context, endpoints []webhook.ID) error
	Listen(ctx context.Context, subscribed func(), heard func(protocol.Notification)) error
}

// Maintenance is the background work that the leader does for all. Only Run may block.
type Maintenance interface {
	Run(ctx context.Context)
	// EndpointDeleted asks for the endpoint's unfinished deliveries to be cancelled.
	EndpointDeleted(endpoint webhook.ID)
	// SaveHealth calls take if it is ready for more.
	SaveHealth(take func() []webhook.EndpointHealth)
}

// Mirror shows failed deliveries in asynqmon. Only Run may block.
type Mirror interface {
	Run(ctx context.Context)
	// Note is told which deliveries have changed, and how many attempts have completed.
	Note(changed []webhook.ID, attempts int)
}

// Helpers makes what runs beside a leader, for as long as it has the lease.
type Helpers func(leader webhook.ID) (Maintenance, Mirror)

// Coordinator is one process's part in the protocol. Every process has one, and any may come to lead.
type Coordinator struct {
	store  Store
	queue  Queue
	outbox *mailbox
	inbox  atomic.Pointer[mailbox] // set while this process leads
	stall  atomic.Pointer[string]
	// sweepPause is longer in a simulation, where the sweep would hide a missing wake.
	sweepPause time.Duration
}

// New returns a Coordinator that does nothing until Run and SendNotifications.
func New(store Store, queue Queue) *Coordinator {
	return &Coordinator{store: store, queue: queue, outbox: newMailbox(), sweepPause: 2 * time.Second}
}

// Run leads whenever it can get the lease, and watches for a stall, until ctx ends.
func (c *Coordinator) Run(ctx context.Context, helpers Helpers) {
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { c.watch(ctx) })
	loop.Every(ctx, campaignPause, "lead, so deliveries wait for a process that can", func(ctx context.Context) error {
		err := c.campaign(ctx, helpers)
		if err != nil {
			loop.Sleep(ctx, backOff)
		}
		return err
	})
}

// campaign asks for the lease only if the queue works, since a leader without it could release nothing.
func (c *Coordinator) campaign(ctx context.Context, helpers Helpers) error {
	if err := c.queue.HoldOwnership(ctx); err != nil {
		return err
	}
	id := webhook.NewID()
	if won, err := c.store.AcquireLease(ctx, id, leaseLength); !won {
		return err
	}
	slog.Info("this process now leads")
	telemetry.BecameLeader()
	err := c.lead(ctx, id, helpers)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), resignTimeout)
	defer cancel()
	_ = c.store.Resign(ctx, id) // if this fails, the lease expires
	return err
}

// lead returns at the first error. A leader mends nothing of its own state: the next one starts from the rows.
func (c *Coordinator) lead(ctx context.Context, id webhook.ID, helpers Helpers) error {
	l := newLeader(id, c.store, c.queue, helpers)
	c.inbox.Store(l.inbox)
	defer c.inbox.Store(nil)

	parts, ctx := errgroup.WithContext(ctx)
	subscribed := make(chan struct{})
	parts.Go(func() error { return c.queue.Listen(ctx, func() { close(subscribed) }, l.inbox.put) })
	// The rows are read only after that, so that each change is either in them or heard of.
	select {
	case <-subscribed:
		parts.Go(func() error { return l.run(ctx) })
		parts.Go(func() error { return l.keepQueue(ctx) })
		parts.Go(func() error { return c.sweep(ctx, l.inbox) })
		parts.Go(func() error { l.maintenance.Run(ctx); return nil })
		parts.Go(func() error { l.mirror.Run(ctx); return nil })
	case <-ctx.Done():
	}
	return parts.Wait()
}
