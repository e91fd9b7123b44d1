package store

import (
	"context"
	"time"

	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// sessionOwner stands in for the tenant of a sealed session. No tenant can have a line break in its name.
const sessionOwner = "session\n"

// SealSession encrypts a console session.
func (s *Config) SealSession(plain []byte) []byte { return s.sealer.Seal(sessionOwner, plain) }

// OpenSession decrypts what SealSession returned, and nothing else.
func (s *Config) OpenSession(sealed []byte) ([]byte, error) {
	return s.sealer.Open(sessionOwner, sealed)
}

// EndSession remembers that a session was signed out of, until it expires.
func (s *Config) EndSession(ctx context.Context, id webhook.ID, expiresAt time.Time) error {
	return s.db.Write(ctx, "end a session", db.Query("INSERT INTO ended_sessions (id, expires_at) VALUES ($1, $2) ON CONFLICT DO NOTHING", id, expiresAt))
}

// SessionEnded reports whether a session was signed out of.
func (s *Config) SessionEnded(ctx context.Context, id webhook.ID) (bool, error) {
	var found webhook.ID
	err := s.db.Read(ctx, "look up a session", db.Query("SELECT id FROM ended_sessions WHERE id = $1", id).Into(&found))
	return !found.IsZero(), err
}
