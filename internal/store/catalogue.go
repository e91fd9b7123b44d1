package store

import (
	"context"
	"encoding/json/v2"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// storedType keeps the schema and the example as text, so that they stay byte for byte.
type storedType struct {
	Name        string    `json:"name"`
	Description string    `json:"description"`
	Schema      string    `json:"schema"`
	Example     string    `json:"example"`
	Enforce     bool      `json:"enforce"`
	Deprecated  bool      `json:"deprecated"`
	UpdatedAt   time.Time `json:"updatedAt"`
}

// Catalogue returns the current catalogue. It reads and compiles only the types that have changed since known.
func (s *Config) Catalogue(ctx context.Context, known *webhook.Catalogue) (*webhook.Catalogue, error) {
	var version int64
	if err := s.db.Read(ctx, "read the catalogue's version", db.Query("SELECT version FROM catalogue_version").Into(&version)); err != nil || version == known.Version {
		return known, err
	}
	var types []*webhook.EventType
	err := s.db.Browse(ctx, "load the catalogue", db.Query("SELECT lower_name, CASE WHEN version > $1 OR $2 THEN document END FROM webhook_event_types", known.Version, version < known.Version).
		Each(func(scan db.Scanner) error {
			var name string
			var document []byte
			if err := scan(&name, &document); err != nil {
				return err
			}
			t, err := known.Type(name), error(nil)
			if document != nil {
				t, err = decodeType(document)
			}
			if err != nil {
				slog.Error("a stored event type cannot be read, and is left out; set it again", "name", name, "error", err)
			} else if t != nil {
				types = append(types, t)
			}
			return nil
		}))
	if err != nil {
		return known, err
	}
	return webhook.NewCatalogue(version, types), nil
}

func decodeType(document []byte) (*webhook.EventType, error) {
	var t storedType
	if err := json.Unmarshal(document, &t); err != nil {
		return nil, err
	}
	return webhook.NewEventType(t.Name, wire.EventTypeInput{
		Description: t.Description, Schema: []byte(t.Schema), Example: []byte(t.Example), Enforce: t.Enforce, Deprecated: t.Deprecated,
	}, t.UpdatedAt)
}

// raiseCatalogue also makes writers take turns.
var raiseCatalogue = db.Query("UPDATE catalogue_version SET version = version + 1")

// PutEventType stores what change makes of the current entry, which is nil if there is none.
func (s *Config) PutEventType(ctx context.Context, name string, change func(current *wire.EventType) (*webhook.EventType, error)) error {
	return s.db.Transact(ctx, "store an event type", func(run db.Runner) error {
		var document []byte
		var count int
		if err := run(ctx, raiseCatalogue, db.Query("SELECT (SELECT document FROM webhook_event_types WHERE lower_name = $1), (SELECT count(*) FROM webhook_event_types)",
			strings.ToLower(name)).Into(&document, &count)); err != nil {
			return err
		}
		if document == nil && count >= webhook.MaxEventTypes {
			return webhook.Invalid("name", "the catalogue may have %d types; delete one first", webhook.MaxEventTypes)
		}
		var current *wire.EventType
		if stored, err := decodeType(document); err == nil {
			current = &stored.EventType
		}
		t, err := change(current)
		if err != nil {
			return err
		}
		if document, err = json.Marshal(storedType{t.Name, t.Description, string(t.Schema), string(t.Example), t.Enforce, t.Deprecated, t.UpdatedAt.Std()}); err != nil {
			return fmt.Errorf("encode the event type: %w", err)
		}
		return run(ctx, db.Query(`INSERT INTO webhook_event_types (lower_name, version, document) VALUES ($1, (SELECT version FROM catalogue_version), $2)
			ON CONFLICT (lower_name) DO UPDATE SET version = excluded.version, document = excluded.document`, strings.ToLower(name), document))
	})
}

// DeleteEventType reports whether there was one.
func (s *Config) DeleteEventType(ctx context.Context, name string) (bool, error) {
	var deleted string
	err := s.db.Write(ctx, "delete an event type", raiseCatalogue,
		db.Query("DELETE FROM webhook_event_types WHERE lower_name = $1 RETURNING lower_name", strings.ToLower(name)).Into(&deleted))
	return deleted != "", err
}
