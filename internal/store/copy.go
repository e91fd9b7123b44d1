package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/recapito-dev/recapito/internal/seal"
	"github.com/recapito-dev/recapito/internal/store/db"
)

// ErrCopiedBefore says that the target already has this very source.
var ErrCopiedBefore = errors.New("it has been copied before")

// ownTables are those that a process fills just by running. Rows in any other are somebody's data.
var ownTables = []string{"deployment", "catalogue_version", "encryption_keys", "workers", "claims", "ended_sessions"}

// CopyTo copies s, which is on SQLite, into an empty PostgreSQL: whole, or not at all. Its secrets are sealed there with
// the key of sealer. Progress gets the rows that are done, and their total.
func (s *Store) CopyTo(ctx context.Context, target *Store, sealer *seal.Sealer, progress func(done, total int)) error {
	if _, err := s.RunQueue.WritePlanned(ctx); err != nil { // on PostgreSQL, nothing would write them
		return err
	}
	var term int64
	counts, statements := make([]int, len(db.Tables())), []db.Statement{db.Query("SELECT term FROM deployment").Into(&term)}
	for i, table := range db.Tables() {
		statements = append(statements, db.Query("SELECT count(*) FROM "+table).Into(&counts[i]))
	}
	if err := s.db.Browse(ctx, "count the rows to copy", statements...); err != nil {
		return err
	}
	done, total := 0, 0
	for _, count := range counts {
		total += count
	}
	// The term rises each time that the source is served.
	source := fmt.Sprintf("%s term %d, %d rows", s.Deployment, term, total)
	var lockSpace int32
	var sealedWith []byte
	return db.Copy{
		Before: func(run db.Runner) error {
			if err := run(ctx, db.Query("SELECT lock_space, seal FROM deployment").Into(&lockSpace, &sealedWith)); err != nil {
				return err
			}
			err := target.checkEmpty(ctx, run, source)
			if errors.Is(err, ErrCopiedBefore) && !sealer.HasKey(sealedWith) {
				return fmt.Errorf("this data folder has been copied there already, and %w", seal.ErrWrongKey)
			}
			return err
		},
		Reseal: func(table, tenant string, sealed []byte) []byte {
			if table == "keyed_calls" {
				tenant = callOwner(tenant)
			}
			if plain, err := s.Config.sealer.Open(tenant, sealed); err == nil {
				return sealer.Seal(tenant, plain)
			}
			return sealed // it is damaged, and fails alone there as it does here
		},
		OnRow: func() { done++; progress(done, total) },
		After: func(run db.Runner) error {
			return run(ctx, db.Query("UPDATE deployment SET id = $1, lock_space = $2, seal = $3, copied_from = $4", target.Deployment, lockSpace, sealer.Current(), source),
				db.Query("DELETE FROM encryption_keys"), db.Query("INSERT INTO encryption_keys VALUES ($1)", sealer.Current()))
		},
	}.Run(ctx, s.db, target.db)
}

// checkEmpty refuses a target that has data, or that a process is using.
func (s *Store) checkEmpty(ctx context.Context, run db.Runner, source string) error {
	var copiedFrom string
	var led bool
	var filled []string
	statements := []db.Statement{db.Query("SELECT copied_from, lease_expires_at > "+s.db.Now()+" FROM deployment").Into(&copiedFrom, &led)}
	for _, table := range db.Tables() {
		if !slices.Contains(ownTables, table) {
			statements = append(statements, db.Collect(db.Query("SELECT $1::text FROM "+table+" LIMIT 1", table), &filled))
		}
	}
	const cure = "copy into an empty database, or name a new schema in RECAPITO_DATABASE_SCHEMA"
	switch err := run(ctx, statements...); {
	case err != nil:
		return fmt.Errorf("look for data in the target: %w", err)
	case copiedFrom == source:
		return ErrCopiedBefore
	case copiedFrom != "" && strings.Fields(copiedFrom)[0] == strings.Fields(source)[0]:
		return errors.New("the target has an earlier copy of this data folder, which has been served since; " + cure)
	case len(filled) > 0:
		return fmt.Errorf("the target has other data, in %s; %s", strings.Join(filled, ", "), cure)
	case led:
		return errors.New("a recapito is running on the target, or was killed in the last few seconds; stop it, and copy again")
	}
	return nil
}
