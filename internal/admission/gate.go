// Package admission shares a limited resource among tenants, and refuses what would wait too long for it.
package admission

import (
	"context"
	"net/http"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/recapito-dev/recapito/internal/webhook"
)

// The refusals of work that there is no room for.
var (
	ErrTenantBusy = &webhook.Refusal{
		Status: http.StatusTooManyRequests, Code: "RATE_LIMITED",
		Problem: "this tenant has too many calls under way, and nothing of this one was stored; send it again after Retry-After, and fewer at once",
	}
	ErrAllBusy = &webhook.Refusal{
		Status: http.StatusServiceUnavailable, Code: "UNAVAILABLE",
		Problem: "the server has too many calls under way, and nothing of this one was stored; send it again after Retry-After",
	}
)

// Limits are in the unit of the resource.
type Limits struct {
	// Whole is what all tenants may hold at once, and Share is what one may.
	Whole, Share int64
	// Largest is the most that one entry holds, whatever it costs. It is at most Share.
	Largest int64
	// Queued is the cost that one tenant may have waiting. All tenants together may have four times that.
	Queued   int64
	Patience time.Duration
}

// OfProcessors gives a tenant half of the processors. Each entry holds one, since its real cost is known only afterwards.
// The whole is more than there are, so that a few slow entries share the processors with others and do not shut them out.
func OfProcessors(queued int64, patience time.Duration) Limits {
	half := int64(max(1, runtime.GOMAXPROCS(0)/2))
	return Limits{Whole: 8 * half, Share: half, Largest: 1, Queued: queued, Patience: patience}
}

const queuedShares = 4

// Gate admits work by its cost. A tenant waits for its own share first, and only then joins the line for the
// whole. So that line never holds more than a share of any one tenant, and tenants take turns.
type Gate struct {
	limits Limits
	whole  *semaphore.Weighted

	mu      sync.Mutex
	tenants map[string]*tenant
	queued  int64
}

type tenant struct {
	id      string
	share   *semaphore.Weighted
	entries int
	queued  int64
}

// New returns an empty Gate.
func New(limits Limits) *Gate {
	return &Gate{limits: limits, whole: semaphore.NewWeighted(limits.Whole), tenants: map[string]*tenant{}}
}

// Permit is what admitted work holds.
type Permit struct {
	gate   *Gate
	tenant *tenant
	held   int64
}

// Enter waits until the work may begin, or returns a refusal.
func (g *Gate) Enter(ctx context.Context, tenantID string, cost int64) (*Permit, error) {
	t, held := g.join(tenantID), min(cost, g.limits.Largest)
	deadline := time.Now().Add(g.limits.Patience)
	err := g.acquire(ctx, t, t.share, cost, deadline, ErrTenantBusy)
	if err == nil {
		if err = g.acquire(ctx, t, g.whole, cost, deadline, ErrAllBusy); err != nil {
			t.share.Release(held)
		}
	}
	if err != nil {
		g.part(t)
		return nil, err
	}
	return &Permit{g, t, held}, nil
}

// Check returns the refusal that a tenant's work would get if it had to wait, so that it need not be prepared in vain.
func (g *Gate) Check(tenantID string) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if t := g.tenants[tenantID]; t != nil && t.queued >= g.limits.Queued {
		return ErrTenantBusy
	}
	return nil
}

// Shrink gives back all but cost, for work that has turned out to be smaller.
func (p *Permit) Shrink(cost int64) {
	excess := max(p.held-cost, 0)
	p.gate.whole.Release(excess)
	p.tenant.share.Release(excess)
	p.held -= excess
}

// Leave must be called once, when the work is done.
func (p *Permit) Leave() {
	p.Shrink(0)
	p.gate.part(p.tenant)
}

func (g *Gate) acquire(ctx context.Context, t *tenant, from *semaphore.Weighted, cost int64, deadline time.Time, timedOut error) error {
	held := min(cost, g.limits.Largest)
	if from.TryAcquire(held) {
		return nil
	}
	if err := g.enqueue(t, cost); err != nil {
		return err
	}
	defer g.dequeue(t, cost)
	ctx, cancel := context.WithDeadlineCause(ctx, deadline, timedOut)
	defer cancel()
	if from.Acquire(ctx, held) != nil {
		return context.Cause(ctx)
	}
	return nil
}

func (g *Gate) enqueue(t *tenant, cost int64) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case t.queued >= g.limits.Queued:
		return ErrTenantBusy
	case g.queued >= queuedShares*g.limits.Queued:
		return ErrAllBusy
	}
	t.queued, g.queued = t.queued+cost, g.queued+cost
	return nil
}

func (g *Gate) dequeue(t *tenant, cost int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	t.queued, g.queued = t.queued-cost, g.queued-cost
}

func (g *Gate) join(id string) *tenant {
	g.mu.Lock()
	defer g.mu.Unlock()
	t := g.tenants[id]
	if t == nil {
		t = &tenant{id: id, share: semaphore.NewWeighted(g.limits.Share)}
		g.tenants[id] = t
	}
	t.entries++
	return t
}

func (g *Gate) part(t *tenant) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if t.entries--; t.entries == 0 {
		delete(g.tenants, t.id)
	}
}
