package db

import (
	"bytes"
	"embed"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"sync"
	"testing/fstest"
	"text/template"

	"github.com/recapito-dev/recapito/internal/webhook"
)

// Each file is a template that gives a goose migration for either database. A released one never changes what it makes.
//
//go:embed migrations/*.sql
var migrationFiles embed.FS

// versionTable has a row for each migration that was applied. Every release reads it, to refuse a newer schema.
const versionTable = "schema_migrations"

func migrationNames() []string {
	names, _ := fs.Glob(migrationFiles, "migrations/*.sql") // the pattern is valid
	return names
}

// tableNames returns every table that the migrations make.
var tableNames = sync.OnceValue(func() []string {
	names, creation := []string{versionTable}, regexp.MustCompile(`CREATE TABLE (\w+)`)
	for _, file := range migrationNames() {
		source, _ := migrationFiles.ReadFile(file) // it is embedded
		for _, match := range creation.FindAllSubmatch(source, -1) {
			names = append(names, string(match[1]))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
})

// renderMigrations returns the migrations for a PostgreSQL schema, or for SQLite if that is nil.
func renderMigrations(in *schema, isNew bool) (fs.FS, error) {
	name, id := "text", webhook.NewID()
	idLiteral := id.Prefixed("x'") + "'"
	if in != nil {
		name, idLiteral = `text COLLATE "C"`, "'"+id.String()+"'" // compared as bytes: fast, and the same after a system upgrade
	}
	templates, err := template.New("").Funcs(template.FuncMap{
		"postgres": func() bool { return in != nil },
		"sqlite":   func() bool { return in == nil },
		// A concurrent build waits for every query in the database, which a new schema has no need of.
		"concurrently": func() string { return map[bool]string{false: "CONCURRENTLY"}[isNew] },
		"schema":       func() string { return in.quoted },
		"name":         func() string { return name },
		"newID":        func() string { return idLiteral },
	}).ParseFS(migrationFiles, "migrations/*.sql")
	if err != nil {
		return nil, err
	}
	rendered := fstest.MapFS{}
	for _, source := range templates.Templates() {
		var script bytes.Buffer
		if err := source.Execute(&script, nil); err != nil {
			return nil, err
		}
		file := &fstest.MapFile{Data: script.Bytes()}
		if rendered[source.Name()] = file; in != nil {
			file.Data = []byte(in.qualify(script.String()))
		}
	}
	return rendered, nil
}

// versionQueries has goose keep versionTable in the shape that the first release gave it.
type versionQueries struct{}

func (versionQueries) CreateTable(table string) string {
	return fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (version integer PRIMARY KEY)", table)
}

func (versionQueries) InsertVersion(table string) string {
	return fmt.Sprintf("INSERT INTO %s (version) SELECT CAST($1 AS integer) WHERE $2", table)
}

func (versionQueries) DeleteVersion(table string) string {
	return fmt.Sprintf("DELETE FROM %s WHERE version = $1", table)
}

func (versionQueries) GetMigrationByVersion(table string) string {
	return fmt.Sprintf("SELECT current_timestamp, true FROM %s WHERE version = $1", table)
}

func (versionQueries) ListMigrations(table string) string {
	return fmt.Sprintf("SELECT version, true FROM %s ORDER BY version DESC", table)
}

func (versionQueries) GetLatestVersion(table string) string {
	return fmt.Sprintf("SELECT max(version) FROM %s", table)
}

// TableExists is always true, since migrate makes the table itself.
func (versionQueries) TableExists(string) string { return "SELECT true" }
