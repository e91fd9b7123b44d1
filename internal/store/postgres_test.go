//go:build real

package store

import (
	"log"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/internal/seal"
	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

var postgres *stack.Postgres

func TestMain(m *testing.M) {
	s, err := stack.New()
	if err != nil {
		log.Panic(err)
	}
	defer s.Close()
	if postgres, err = s.Postgres(); err != nil {
		log.Panic(err)
	}
	m.Run()
}

func openEmpty(t *testing.T, sealer *seal.Sealer) (*Store, error) {
	url, err := postgres.NewDatabase()
	require.NoError(t, err)
	return OpenPostgres(t.Context(), url, "", sealer)
}

func TestEndingPassesByARowThatAnotherCommitHolds(t *testing.T) {
	f := newFixture(t)
	ids := f.publish(2)
	rows, err := f.Unfinished(f.ctx(), f.endpoint.Key, 10)
	require.NoError(t, err)
	require.NoError(t, f.store.db.Transact(f.ctx(), "hold a row", func(run db.Runner) error {
		require.NoError(t, run(f.ctx(), db.Query("UPDATE outstanding SET crashes = 0 WHERE id = $1 RETURNING id", ids[0]).Into(new(webhook.ID))))
		_, ended, err := f.End(f.ctx(), rows, Ending{Status: wire.Cancelled})
		require.Equal(t, 1, ended)
		return err
	}))
}
