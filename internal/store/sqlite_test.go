package store

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// No test can cut the power, so this one reads the settings that survive it.
func TestSQLiteCommitsThroughTheDrivesCache(t *testing.T) {
	s, err := OpenSQLite(t.Context(), filepath.Join(t.TempDir(), "test.db"), nil)
	require.NoError(t, err)
	defer s.Close()
	const full = 2
	var synchronous, fullFsync int
	require.NoError(t, s.db.write(t.Context(), query("PRAGMA synchronous").into(&synchronous), query("PRAGMA fullfsync").into(&fullFsync)))
	require.Equal(t, full, synchronous)
	require.Equal(t, 1, fullFsync)
}
