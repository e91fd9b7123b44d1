package store

import (
	"context"
	"time"

	"github.com/recapito-dev/recapito/internal/webhook"
)

// sessionOwner stands in for the tenant of a sealed session. No tenant can have a line break in its name.
const sessionOwner = "session\n"

// SealSession encrypts a console session.
func (s *Store) SealSession(plain []byte) []byte { return s.sealer.seal(sessionOwner, plain) }

// OpenSession decrypts what SealSession returned, and nothing else.
func (s *Store) OpenSession(sealed []byte) ([]byte, error) {
	return s.sealer.open(sessionOwner, sealed)
}

// EndSession remembers that a session was signed out of, until it expires.
func (s *Store) EndSession(ctx context.Context, id webhook.ID, expiresAt time.Time) error {
	return s.db.write(ctx, query("INSERT INTO ended_sessions (id, expires_at) VALUES ($1, $2) ON CONFLICT DO NOTHING", id, expiresAt))
}

// SessionEnded reports whether a session was signed out of.
func (s *Store) SessionEnded(ctx context.Context, id webhook.ID) (bool, error) {
	var found webhook.ID
	err := s.db.read(ctx, query("SELECT id FROM ended_sessions WHERE id = $1", id).into(&found))
	return !found.IsZero(), err
}
