package service

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"slices"
	"time"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// sessionLength is how long a sign-in lasts. That of a portal link lasts as long as the link.
const sessionLength = 12 * time.Hour

// ErrSignedOut refuses a copy of a session that its owner has ended.
var ErrSignedOut = webhook.Unauthorized("this session was signed out of; sign in again")

// session is a sign-in to the console. It travels sealed, so any API process can check it, and it is of no use as a key.
type session struct {
	keyHash [sha256.Size]byte
	id      webhook.ID
	endsAt  time.Time
}

// SignedIn is a new session.
type SignedIn struct {
	Caller
	Session string
	EndsAt  time.Time
}

// SignIn trades a key for a session.
func (s *Service) SignIn(ctx context.Context, token string) (in SignedIn, err error) {
	if in.Caller, err = s.Authenticate(ctx, token); err != nil {
		return in, err
	}
	if !in.IsAdmin() && in.Key.IsPlatform() {
		return in, webhook.Forbidden("a platform key is for programs, and does not open the console")
	}
	if in.EndsAt = time.Now().Add(sessionLength); in.IsPortal() {
		in.EndsAt = in.Key.ExpiresAt
	}
	hash, id := webhook.HashKey(token), webhook.NewID()
	in.Session = base64.RawURLEncoding.EncodeToString(s.db.Config.SealSession(binary.BigEndian.AppendUint64(slices.Concat(hash[:], id[:]), uint64(in.EndsAt.UnixMilli()))))
	return in, in.Require(wire.ScopeRead)
}

func (s *Service) openSession(cookie string) (opened session, live bool) {
	const timeAt = len(opened.keyHash) + len(opened.id)
	sealed, _ := base64.RawURLEncoding.DecodeString(cookie) // what is not base64 does not open either
	plain, err := s.db.Config.OpenSession(sealed)
	if err != nil || len(plain) != timeAt+8 {
		return opened, false
	}
	opened = session{[sha256.Size]byte(plain), webhook.ID(plain[sha256.Size:]), time.UnixMilli(int64(binary.BigEndian.Uint64(plain[timeAt:])))}
	return opened, time.Now().Before(opened.endsAt)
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
		return s.db.Config.EndSession(ctx, opened.id, opened.endsAt)
	}
	return nil
}
