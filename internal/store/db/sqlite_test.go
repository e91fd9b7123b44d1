package db

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// No test can cut the power, so this one reads the settings that survive it.
func TestSQLiteCommitsThroughTheDrivesCache(t *testing.T) {
	s, err := OpenSQLite(t.Context(), filepath.Join(t.TempDir(), "test.db"))
	require.NoError(t, err)
	defer s.Close()
	const full = 2
	var synchronous, fullFsync int
	require.NoError(t, s.Write(t.Context(), "read the settings", Query("PRAGMA synchronous").Into(&synchronous), Query("PRAGMA fullfsync").Into(&fullFsync)))
	require.Equal(t, full, synchronous)
	require.Equal(t, 1, fullFsync)
}
