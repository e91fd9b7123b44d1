// Package batch lets concurrent callers share a commit.
package batch

import (
	"context"
	"runtime"
	"slices"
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
	entries []*entry[T] // nil for one that was abandoned
	weight  int
	begun   bool
	done    chan struct{}
}

type entry[T any] struct {
	item T
	err  error
}

// Do returns once item has been flushed. If ctx ends first the item is dropped, unless its flush has begun.
func (g *Group[T]) Do(ctx context.Context, item T, weight int) error {
	e := &entry[T]{item: item}
	g.mu.Lock()
	if n := len(g.waiting); n == 0 || g.waiting[n-1].weight+weight > g.MaxWeight {
		g.waiting = append(g.waiting, &batch[T]{done: make(chan struct{})})
	}
	b := g.waiting[len(g.waiting)-1]
	index := len(b.entries)
	b.entries, b.weight = append(b.entries, e), b.weight+weight
	if g.flushing < g.Flushers {
		g.flushing++
		go g.drain()
	}
	g.mu.Unlock()

	select {
	case <-b.done:
		return e.err
	case <-ctx.Done():
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if !b.begun {
		b.entries[index] = nil
	}
	return ctx.Err()
}

func (g *Group[T]) drain() {
	for b := g.next(); b != nil; b = g.next() {
		if entries := slices.DeleteFunc(b.entries, func(e *entry[T]) bool { return e == nil }); len(entries) > 0 {
			g.flush(entries, true)
		}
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
	g.waiting[0], g.waiting, b.begun = nil, g.waiting[1:], true
	return b
}

func (g *Group[T]) flush(entries []*entry[T], secondTry bool) {
	items := make([]T, len(entries))
	for i, e := range entries {
		items[i] = e.item
	}
	err := g.Flush(items)
	switch blame := err != nil && g.OneToBlame(err); {
	case blame && len(entries) > 1:
		half := len(entries) / 2
		g.flush(entries[:half], true)
		g.flush(entries[half:], true)
	case blame && secondTry: // it may only have lost a race with another commit
		g.flush(entries, false)
	default:
		for _, e := range entries {
			e.err = err
		}
	}
}
