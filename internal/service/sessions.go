package service

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"slices"
	"time"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// SessionLength is how long a sign-in lasts, unless its key ends first.
const SessionLength = 12 * time.Hour

// ErrSignedOut refuses a copy of a session that its owner has ended.
var ErrSignedOut = webhook.Unauthorized("this session was signed out of; sign in again")

// session is a sign-in to the console. It travels sealed, so any API process can check it, and it is of no use as a key.
type session struct {
	keyHash [sha256.Size]byte
	id      webhook.ID
}

func (s session) expiresAt() time.Time { return s.id.Time().Add(SessionLength) }

// SignIn trades a key for a session's cookie.
func (s *Service) SignIn(ctx context.Context, token string) (cookie string, err error) {
	caller, err := s.Authenticate(ctx, token)
	if err != nil {
		return "", err
	}
	hash, id := webhook.HashKey(token), webhook.NewID()
	return base64.RawURLEncoding.EncodeToString(s.db.Config.SealSession(slices.Concat(hash[:], id[:]))), caller.Require(wire.ScopeRead)
}

func (s *Service) openSession(cookie string) (opened session, live bool) {
	sealed, _ := base64.RawURLEncoding.DecodeString(cookie) // what is not base64 does not open either
	plain, err := s.db.Config.OpenSession(sealed)
	if err != nil || len(plain) != len(opened.keyHash)+len(opened.id) {
		return opened, false
	}
	opened = session{keyHash: [sha256.Size]byte(plain), id: webhook.ID(plain[sha256.Size:])}
	return opened, time.Now().Before(opened.expiresAt())
}

// Resume finds whose session this is.
func (s *Service) Resume(ctx context.Context, cookie string) (Caller, error) {
	opened, live := s.openSession(cookie)
	if !live {
		return Caller{}, webhook.Unauthorized("the session has ended; sign in again")
	}
	if ended, err := s.db.Config.SessionEnded(ctx, opened.id); err != nil {
		return Caller{}, err
	} else if ended {
		return Caller{}, ErrSignedOut
	}
	return s.holder(ctx, opened.keyHash)
}

// SignOut ends a session, in every process and for every copy of its cookie.
func (s *Service) SignOut(ctx context.Context, cookie string) error {
	if opened, live := s.openSession(cookie); live {
		return s.db.Config.EndSession(ctx, opened.id, opened.expiresAt())
	}
	return nil
}
