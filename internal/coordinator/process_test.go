package coordinator

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/handlers"
	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/webhook"
)

var errKilled = errors.New("the process has been killed")

// process is a real coordinator and a real worker. It freezes or dies at its next call to the store, the queue or a receiver.
type process struct {
	*store.RunQueue
	*Coordinator
	sim *simulation

	stop    context.CancelFunc
	stopped sync.WaitGroup

	mu     sync.Mutex
	thawAt time.Time
	killed bool
	// givenUpAt is when it last died, or began a freeze that is long enough to lose its claims.
	givenUpAt time.Time
}

func (s *simulation) start(concurrency int) *process {
	p := &process{RunQueue: s.db.RunQueue, sim: s}
	p.Coordinator = New(p, link{s.network, p})
	if !s.faults.losesMessages() {
		p.sweepPause = 1000 * time.Hour
	}
	worker := handlers.New(protocol.Worker{ID: webhook.NewID(), Concurrency: concurrency}, p, p, p.Notify)
	ctx, stop := context.WithCancel(context.Background())
	sending, stopSending := context.WithCancel(context.Background())
	p.stop = stop
	require.NoError(s.t, worker.Join(ctx))
	p.stopped.Go(func() { p.SendNotifications(sending) })
	p.stopped.Go(func() { worker.Run(ctx); stopSending() })
	p.stopped.Go(func() {
		p.Run(ctx, func(webhook.ID) (Maintenance, Mirror) { return noHelpers{}, noHelpers{} })
	})
	p.stopped.Go(func() {
		for worker.AwaitRoom(ctx) && p.run() == nil && ctx.Err() == nil {
			if task, ok := s.dequeue(); ok {
				admitted := make(chan struct{})
				p.stopped.Go(func() { worker.Deliver(task, func() { close(admitted) }) })
				<-admitted
			} else {
				time.Sleep(s.upTo(20 * time.Millisecond))
			}
		}
	})
	return p
}

// run waits while the process is frozen, and fails once it is killed.
func (p *process) run() error {
	for {
		p.mu.Lock()
		wait, killed := time.Until(p.thawAt), p.killed
		p.mu.Unlock()
		if killed {
			return errKilled
		} else if wait <= 0 {
			return nil
		}
		time.Sleep(wait)
	}
}

func (p *process) freeze(length time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.thawAt = time.Now().Add(length); length > protocol.WorkerTimeout/2 {
		p.givenUpAt = time.Now()
	}
}

func (p *process) kill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.killed, p.givenUpAt = true, time.Now()
	p.stop()
}

func (p *process) givenUpSince(t time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.givenUpAt.Before(t)
}

// call takes a little time on each side of a call to the store, so that others' calls come between.
func (p *process) call(do func() error) error {
	time.Sleep(p.sim.upTo(3 * time.Millisecond))
	if err := p.run(); err != nil {
		return err
	}
	err := do()
	time.Sleep(p.sim.upTo(3 * time.Millisecond))
	return cmp.Or(p.run(), err)
}

func (p *process) AcquireLease(ctx context.Context, leader webhook.ID, length time.Duration) (won bool, err error) {
	err = p.call(func() error { won, err = p.RunQueue.AcquireLease(ctx, leader, length); return err })
	return won && err == nil, err
}

func (p *process) RenewLease(ctx context.Context, leader webhook.ID, length time.Duration, moving bool) (status protocol.Status, err error) {
	err = p.call(func() error { status, err = p.RunQueue.RenewLease(ctx, leader, length, moving); return err })
	return status, err
}

func (p *process) Resign(ctx context.Context, leader webhook.ID) error {
	return p.call(func() error { return p.RunQueue.Resign(ctx, leader) })
}

func (p *process) StartTerm(ctx context.Context, leader webhook.ID, dead []webhook.ID) (term int64, claimed []protocol.InFlight, err error) {
	err = p.call(func() error { term, claimed, err = p.RunQueue.StartTerm(ctx, leader, dead); return err })
	p.sim.term.Store(term)
	return term, claimed, err
}

func (p *process) Fetch(ctx context.Context, requests []*protocol.FetchRequest) error {
	return p.call(func() error { return p.RunQueue.Fetch(ctx, requests) })
}

func (p *process) FetchGroups(ctx context.Context, requests []*protocol.GroupRequest) error {
	return p.call(func() error { return p.RunQueue.FetchGroups(ctx, requests) })
}

func (p *process) Heartbeat(ctx context.Context, worker protocol.Worker, recorded, unfinished []webhook.ID) error {
	return p.call(func() error { return p.RunQueue.Heartbeat(ctx, worker, recorded, unfinished) })
}

func (p *process) Retire(ctx context.Context, worker webhook.ID) error {
	return p.call(func() error { return p.RunQueue.Retire(ctx, worker) })
}

func (p *process) Claim(ctx context.Context, task protocol.Task, worker webhook.ID) (rows []*store.Row, won bool, err error) {
	err = p.call(func() error { rows, won, err = p.RunQueue.Claim(ctx, task, worker); return err })
	return rows, won, err
}

func (p *process) ShrinkClaim(ctx context.Context, task, worker webhook.ID, kept []protocol.AttemptID) error {
	return p.call(func() error { return p.RunQueue.ShrinkClaim(ctx, task, worker, kept) })
}

func (p *process) Record(ctx context.Context, records []*store.Record) (notification protocol.Notification, err error) {
	err = p.call(func() error { notification, err = p.RunQueue.Record(ctx, records); return err })
	for _, r := range records {
		if r.NextHolds && r.Next.BehindAnother {
			p.sim.chained.Add(1)
		}
	}
	return notification, err
}

// Send implements handlers.Sender.
func (p *process) Send(ctx context.Context, d *webhook.Delivery, endpoint *webhook.Endpoint, _ map[string]string, ready func() error) (webhook.Outcome, error) {
	if err := cmp.Or(p.run(), ready()); err != nil {
		return webhook.Outcome{}, err
	}
	outcome := p.sim.receive(ctx, p, d, endpoint)
	return outcome, p.run()
}

type noHelpers struct{}

func (noHelpers) Run(context.Context)                        {}
func (noHelpers) EndpointDeleted(webhook.ID)                 {}
func (noHelpers) SaveHealth(func() []webhook.EndpointHealth) {}
func (noHelpers) Note([]webhook.ID, int)                     {}
