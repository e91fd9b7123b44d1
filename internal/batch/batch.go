// Package batch lets concurrent callers share a commit.
package batch

import (
	"context"
	"runtime"
	"sync"
)

// Group flushes whatever has gathered while the last flush ran. It never waits for more, so a
// lone caller is not delayed.
type Group[T any] struct {
	// Flush must store all of items or none, and be safe to call again after an error.
	Flush func(items []T) error
	// OneToBlame reports whether an error may be the fault of a single item. Then the batch is
	// halved until that item fails alone.
	OneToBlame func(error) bool
	// Flushers is how many flushes may run at once.
	Flushers int
	// MaxWeight closes a batch.
	MaxWeight int

	mu       sync.Mutex
	waiting  []*batch[T]
	flushing int
}

type batch[T any] struct {
	items  []T
	errs   []error
	weight int
	done   chan struct{}
}

// Do returns once item has been flushed. If ctx ends first, the item may still be flushed later.
func (g *Group[T]) Do(ctx context.Context, item T, weight int) error {
	g.mu.Lock()
	if n := len(g.waiting); n == 0 || g.waiting[n-1].weight+weight > g.MaxWeight {
		g.waiting = append(g.waiting, &batch[T]{done: make(chan struct{})})
	}
	b := g.waiting[len(g.waiting)-1]
	index := len(b.items)
	b.items, b.weight = append(b.items, item), b.weight+weight
	if g.flushing < g.Flushers {
		g.flushing++
		go g.drain()
	}
	g.mu.Unlock()

	select {
	case <-b.done:
		return b.errs[index]
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g *Group[T]) drain() {
	for b := g.next(); b != nil; b = g.next() {
		b.errs = make([]error, len(b.items))
		g.flush(b.items, b.errs, true)
		close(b.done)
	}
}

func (g *Group[T]) next() *batch[T] {
	runtime.Gosched() // callers that are ready to run get to join, at no cost when there are none
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.waiting) == 0 {
		g.flushing--
		return nil
	}
	b := g.waiting[0]
	g.waiting[0], g.waiting = nil, g.waiting[1:]
	return b
}

func (g *Group[T]) flush(items []T, errs []error, secondTry bool) {
	err := g.Flush(items)
	switch blame := err != nil && g.OneToBlame(err); {
	case blame && len(items) > 1:
		half := len(items) / 2
		g.flush(items[:half], errs[:half], true)
		g.flush(items[half:], errs[half:], true)
	case blame && secondTry: // it may only have lost a race with another commit
		g.flush(items, errs, false)
	default:
		for i := range errs {
			errs[i] = err
		}
	}
}
