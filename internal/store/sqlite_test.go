//go:build !real

package store

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/internal/seal"
	"github.com/recapito-dev/recapito/internal/webhook"
)

func openEmpty(t *testing.T, sealer *seal.Sealer) (*Store, error) {
	return OpenSQLite(t.Context(), filepath.Join(t.TempDir(), "recapito.db"), sealer)
}

func TestPlansThatACrashLeftAreWrittenLater(t *testing.T) {
	f := newFixture(t)
	entries := f.publication(5 * planRows).Entries
	plans, err := insertPlans(entries)
	require.NoError(t, err)
	require.NoError(t, f.db.Write(f.ctx(), "commit events", append(plans, insertEvents(eventsOf(entries)))...))
	wakes, err := f.WritePlanned(f.ctx(), webhook.AllTenants)
	require.NoError(t, err)
	require.NotEmpty(t, wakes)
	require.Equal(t, len(entries), f.count("outstanding"))
}
