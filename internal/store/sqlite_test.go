//go:build !real

package store

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/internal/seal"
	"github.com/recapito-dev/recapito/internal/store/db"
)

func openEmpty(t *testing.T, sealer *seal.Sealer) (*Store, error) {
	return OpenSQLite(t.Context(), filepath.Join(t.TempDir(), "recapito.db"), sealer)
}

func TestPlansThatACrashLeftAreWrittenPastADamagedOne(t *testing.T) {
	f := newFixture(t)
	entries := f.publication(plannedAbove + planRows).Entries
	plans, err := insertPlans(entries)
	require.NoError(t, err)
	require.NoError(t, f.db.Write(f.ctx(), "commit events", append(plans, insertEvents(eventsOf(entries))...)...))
	require.NoError(t, f.db.Write(f.ctx(), "add a damaged plan", db.Query("INSERT INTO planned_deliveries VALUES ($1, 'acme', $1, $1, $2)", firstID, []byte("rubbish"))))
	wakes, err := f.WritePlanned(f.ctx())
	require.NoError(t, err)
	require.NotEmpty(t, wakes)
	require.Equal(t, len(entries), f.count("outstanding"))
}

func TestARepeatDoesNotWriteAnotherPublishsPlans(t *testing.T) {
	f := newFixture(t)
	keyed := func() *Publication {
		p := f.publication(1)
		p.Entries[0].Event.IdempotencyKey = "once"
		p.Entries[0].Event.Fingerprint(0)
		return p
	}
	f.commit(keyed())
	plans, err := insertPlans(f.publication(plannedAbove + planRows).Entries)
	require.NoError(t, err)
	require.NoError(t, f.db.Write(f.ctx(), "commit events", plans...))
	repeat := keyed()
	f.commit(repeat)
	require.True(t, repeat.Entries[0].Repeat)
	require.Equal(t, len(plans), f.count("planned_deliveries"))
}

func TestPlansThatACrashLeftAreWrittenBeforeAnyLaterPublish(t *testing.T) {
	f, path := newFixture(t), filepath.Join(t.TempDir(), "crashed.db")
	entries := f.publication(3).Entries
	plans, err := insertPlans(entries)
	require.NoError(t, err)
	crashed, err := OpenSQLite(f.ctx(), path, nil)
	require.NoError(t, err)
	require.NoError(t, crashed.db.Write(f.ctx(), "commit events", append(plans, insertEvents(eventsOf(entries))...)...))
	crashed.Close()

	restarted, err := OpenSQLite(f.ctx(), path, nil)
	require.NoError(t, err)
	defer restarted.Close()
	var written int
	require.NoError(t, restarted.db.Read(f.ctx(), "count deliveries", db.Query("SELECT count(*) FROM outstanding").Into(&written)))
	require.Equal(t, len(entries), written)
}
