package batch

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCallersShareAFlushAndOnlyTheBadOneFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const callers, bad = 41, 17
		errBad := errors.New("bad")
		var sizes, stored []int
		group := Group[int]{Flushers: 1, MaxWeight: 20, OneToBlame: func(err error) bool { return errors.Is(err, errBad) }}
		group.Flush = func(items []int) error {
			time.Sleep(time.Second)
			if sizes = append(sizes, len(items)); slices.Contains(items, bad) {
				return errBad
			}
			stored = append(stored, items...)
			return nil
		}
		var all sync.WaitGroup
		for item := range callers {
			all.Go(func() { assert.Equal(t, item == bad, group.Do(t.Context(), item, 1) != nil) })
			synctest.Wait()
		}
		all.Wait()
		time.Sleep(time.Second)
		require.Equal(t, []int{1, 20}, sizes[:2], "the first goes alone and at once; those that came meanwhile go together")
		require.Len(t, stored, callers-1)
	})
}

func TestAnItemWhoseCallerHasLeftIsNotFlushed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var flushed []int
		g := Group[int]{Flushers: 1, MaxWeight: 10, Flush: func(items []int) error {
			time.Sleep(time.Minute)
			flushed = append(flushed, items...)
			return nil
		}}
		go func() { _ = g.Do(t.Context(), 1, 1) }()
		synctest.Wait()
		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, g.Do(impatient, 2, 1), context.DeadlineExceeded)
		require.NoError(t, g.Do(t.Context(), 3, 1))
		require.Equal(t, []int{1, 3}, flushed)
	})
}
