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

// budget bounds the bytes of large request bodies that are in memory at once. A tenant can hold a
// third, and queues for the whole only inside its share, so the slow uploads of two leave room for others.
type budget struct {
	whole *semaphore.Weighted
	// Tenants are hashed onto a fixed number of shares, which therefore need no cleaning up. A few have one in common.
	shares [1024]*semaphore.Weighted
	seed   maphash.Seed
	// batches admits the parsing of batches, which takes far more time and memory for each byte than one event's does.
	batches *admission.Gate
}

func newBudget() *budget {
	b := &budget{whole: semaphore.NewWeighted(3 * webhook.MaxRequestBytes), seed: maphash.MakeSeed()}
	b.batches = admission.New(admission.OfProcessors(webhook.MaxRequestBytes, budgetWait))
	for i := range b.shares {
		b.shares[i] = semaphore.NewWeighted(webhook.MaxRequestBytes)
	}
	return b
}

// take waits for size bytes, and returns the function that gives some of them back.
func (b *budget) take(ctx context.Context, tenant string, size int64) (giveBack func(int64), err error) {
	ctx, cancel := context.WithTimeout(ctx, budgetWait)
	defer cancel()
	share := b.shares[maphash.String(b.seed, tenant)%uint64(len(b.shares))]
	if err := share.Acquire(ctx, size); err != nil {
		return nil, admission.ErrTenantBusy
	}
	if err := b.whole.Acquire(ctx, size); err != nil {
		share.Release(size)
		return nil, admission.ErrAllBusy
	}
	return func(bytes int64) { b.whole.Release(bytes); share.Release(bytes) }, nil
}
