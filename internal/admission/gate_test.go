package admission

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

var limits = Limits{Whole: 2, Share: 1, Largest: 1, Queued: 10, Patience: time.Second}

func TestATenantsExcessIsRefusedAtOnceAndDelaysNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, started, waited := New(limits), time.Now(), make(chan error)
		permit, err := g.Enter(t.Context(), "noisy", 10)
		require.NoError(t, err)
		go func() { _, err := g.Enter(t.Context(), "noisy", 10); waited <- err }()
		synctest.Wait()
		_, err = g.Enter(t.Context(), "noisy", 1)
		require.Equal(t, ErrTenantBusy, err)
		other, err := g.Enter(t.Context(), "other", 10)
		require.NoError(t, err)
		require.Zero(t, time.Since(started))

		_, err = g.Enter(t.Context(), "third", 1)
		require.Equal(t, ErrAllBusy, err)
		require.Equal(t, ErrTenantBusy, <-waited)
		permit.Leave()
		other.Leave()
		require.Empty(t, g.tenants)
		require.Zero(t, g.queued)
	})
}

func TestTenantsTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, order := New(Limits{Whole: 1, Share: 1, Largest: 1, Queued: 10, Patience: time.Hour}), make(chan string, 5)
		for _, tenant := range []string{"a", "a", "a", "b", "b"} {
			go func() {
				if permit, err := g.Enter(t.Context(), tenant, 1); err == nil {
					time.Sleep(time.Second)
					permit.Leave()
				}
				order <- tenant
			}()
			synctest.Wait()
		}
		require.Equal(t, "ababa", <-order+<-order+<-order+<-order+<-order)
	})
}

func TestAShrunkPermitMakesRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := New(Limits{Whole: 10, Share: 10, Largest: 10, Queued: 10, Patience: time.Second})
		permit, err := g.Enter(t.Context(), "a", 10)
		require.NoError(t, err)
		permit.Shrink(4)
		_, err = g.Enter(t.Context(), "a", 7)
		require.Equal(t, ErrTenantBusy, err)
		_, err = g.Enter(t.Context(), "a", 6)
		require.NoError(t, err)
	})
}
