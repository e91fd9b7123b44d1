package db

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/jackc/pgx/v5"
)

const (
	defaultSchema = "recapito"
	// Lists are put together from their filters, so there is no fixed number of statements.
	cachedStatements = 1024
)

// schema is the PostgreSQL schema that holds a deployment's tables. Each statement names it, because
// search_path belongs to a session, and a pooler shares sessions out.
type schema struct {
	name, quoted string
	qualified    *lru.Cache[string, string]
}

func newSchema(name string) *schema {
	qualified, _ := lru.New[string, string](cachedStatements) // fails only for a size below 1
	return &schema{name: name, quoted: pgx.Identifier{name}.Sanitize(), qualified: qualified}
}

var tableReference = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\b(FROM|JOIN|INTO|UPDATE|TABLE|ON) (` + strings.Join(tableNames(), "|") + `)\b`)
})

// qualify puts the schema's name before each of our tables in a statement, and writes out its lookups.
func (s *schema) qualify(statement string) string {
	qualified, ok := s.qualified.Get(statement)
	if !ok {
		qualified = tableReference().ReplaceAllString(asLookups(statement), "$1 "+strings.ReplaceAll(s.quoted, "$", "$$")+".$2")
		s.qualified.Add(statement, qualified)
	}
	return qualified
}

// hasDeployment is the condition that the schema n holds a deployment, of any version.
const hasDeployment = `(SELECT count(*) FROM pg_class WHERE relnamespace = n.oid AND relname IN ('deployment', 'outstanding', 'turns')) = 3`

// chooseSchema returns the schema that was named. Without a name, a deployment stays where it is.
func chooseSchema(ctx context.Context, db *sql.DB, named string) (*schema, error) {
	// A search_path in the URL was meant for Recapito. If it were passed over, two deployments could become one.
	var fallback string
	err := db.QueryRowContext(ctx, `SELECT CASE WHEN source = 'client' AND current_schema() <> 'public' THEN current_schema()::text ELSE $1 END
		FROM pg_settings WHERE name = 'search_path'`, defaultSchema).Scan(&fallback)
	if err != nil {
		return nil, fmt.Errorf("read the search path: %w", err)
	}
	found, err := queryTexts(ctx, db, `SELECT nspname FROM pg_namespace n
		WHERE (nspname = ANY(current_schemas(false)) OR nspname = $1) AND `+hasDeployment+" ORDER BY nspname", fallback)
	switch {
	case err != nil:
		return nil, fmt.Errorf("look for an existing deployment: %w", err)
	case named != "":
		if len(found) > 0 && !slices.Contains(found, named) {
			slog.Warn("this database has another deployment, which shares nothing with this one", "its_schema", found[0], "this_schema", named)
		}
		return newSchema(named), nil
	case len(found) > 1:
		return nil, fmt.Errorf("this database has deployments in the schemas %s; name one", strings.Join(found, " and "))
	case len(found) == 1:
		return newSchema(found[0]), nil
	}
	return newSchema(fallback), nil
}

// version returns the last migration that was applied, or zero. It refuses a schema in which something else has taken our tables' names.
func (s *schema) version(ctx context.Context, db *sql.DB) (version int, err error) {
	// Our version table comes first, and has one column of this type. Others' have more, or another.
	taken, err := queryTexts(ctx, db, `SELECT relname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE nspname = $1 AND relname = ANY($2) AND NOT `+hasDeployment+`
		AND NOT (relname = $3 AND ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0) = ARRAY['integer'::regtype::oid])
		ORDER BY relname`, s.name, tableNames(), versionTable)
	if err != nil {
		return 0, fmt.Errorf("list the schema's tables: %w", err)
	}
	if len(taken) > 0 {
		return 0, fmt.Errorf("the schema %s has tables that are not Recapito's (%s); name another in RECAPITO_DATABASE_SCHEMA", s.name, strings.Join(taken, ", "))
	}
	var exists bool
	if err = db.QueryRowContext(ctx, "SELECT to_regclass($1) IS NOT NULL", s.qualifiedVersionTable()).Scan(&exists); err == nil && exists {
		err = db.QueryRowContext(ctx, "SELECT coalesce(max(version), 0) FROM "+s.qualifiedVersionTable()).Scan(&version)
	}
	if err != nil {
		return 0, fmt.Errorf("read the schema's version: %w", err)
	}
	return version, nil
}

func (s *schema) qualifiedVersionTable() string { return s.quoted + "." + versionTable }

// create looks first, because CREATE SCHEMA IF NOT EXISTS needs the right to create one even if it exists.
func (s *schema) create(ctx context.Context, db *sql.DB) error {
	var exists bool
	err := db.QueryRowContext(ctx, "SELECT to_regnamespace($1) IS NOT NULL", s.quoted).Scan(&exists)
	if err == nil && !exists {
		_, err = db.ExecContext(ctx, "CREATE SCHEMA "+s.quoted)
	}
	if err != nil {
		return fmt.Errorf("create the schema %s: %w; have it created for this role, or name one of the role's in RECAPITO_DATABASE_SCHEMA", s.name, err)
	}
	return nil
}

func queryTexts(ctx context.Context, db *sql.DB, query string, args ...any) (texts []string, err error) {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for err == nil && rows.Next() {
		var text string
		err = rows.Scan(&text)
		texts = append(texts, text)
	}
	return texts, errors.Join(err, rows.Err())
}
