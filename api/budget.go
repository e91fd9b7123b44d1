package api

import (
	"context"
	"hash/maphash"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/recapito-dev/recapito/internal/admission"
	"github.com/recapito-dev/recapito/internal/webhook"
)

const budgetWait = 8 * time.Second

// budget bounds the bytes of large request bodies that are in memory at once. A tenant can hold
// half, and queues for the whole only inside its half, so its slow uploads delay nobody else.
type budget struct {
	whole *semaphore.Weighted
	// Tenants are hashed onto a fixed number of halves, which therefore need no cleaning up.
	halves [1024]*semaphore.Weighted
	seed   maphash.Seed
	// batches admits the parsing of batches, which takes far more time and memory for each byte than one event's does.
	batches *admission.Gate
}

func newBudget() *budget {
	b := &budget{whole: semaphore.NewWeighted(2 * webhook.MaxRequestBytes), seed: maphash.MakeSeed()}
	b.batches = admission.New(admission.OfProcessors(webhook.MaxRequestBytes, budgetWait))
	for i := range b.halves {
		b.halves[i] = semaphore.NewWeighted(webhook.MaxRequestBytes)
	}
	return b
}

// take waits for size bytes, and returns the function that gives some of them back.
func (b *budget) take(ctx context.Context, tenant string, size int64) (giveBack func(int64), err error) {
	ctx, cancel := context.WithTimeout(ctx, budgetWait)
	defer cancel()
	half := b.halves[maphash.String(b.seed, tenant)%uint64(len(b.halves))]
	if err := half.Acquire(ctx, size); err != nil {
		return nil, admission.ErrTenantBusy
	}
	if err := b.whole.Acquire(ctx, size); err != nil {
		half.Release(size)
		return nil, admission.ErrAllBusy
	}
	return func(bytes int64) { b.whole.Release(bytes); half.Release(bytes) }, nil
}
