package store

import (
	"context"
	"crypto/sha256"
	"errors"
	"slices"
	"time"

	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// KeyHolds is how long an idempotency key is promised to hold, however short the retention.
const KeyHolds = 24 * time.Hour

// ErrKeyTaken rolls back the write of a call whose idempotency key another call has used.
var ErrKeyTaken = errors.New("another call has used the idempotency key")

// KeyedCall is a call with an idempotency key, other than a publish.
type KeyedCall struct {
	Tenant, Key string
	ID          webhook.ID
	Digest      [sha256.Size]byte
	// Answer is empty while the call is under way, and if its process died before it answered.
	Answer []byte
}

// callOwner keeps a call from being opened as one of the tenant's secrets.
func callOwner(tenant string) string { return "call\n" + tenant }

// KeyedCall returns the call that has used a key, or nil. One that cannot be opened has no digest.
func (s *Config) KeyedCall(ctx context.Context, tenant, key string) (*KeyedCall, error) {
	call := &KeyedCall{Tenant: tenant, Key: key}
	var sealed []byte
	if err := s.db.Read(ctx, "look up an idempotency key", db.Query("SELECT id, sealed FROM keyed_calls WHERE tenant = $1 AND idempotency_key = $2 AND id >= $3",
		tenant, key, oldestKeyedCall()).Into(&call.ID, &sealed)); err != nil || sealed == nil {
		return nil, err
	}
	if plain, err := s.sealer.Open(callOwner(tenant), sealed); err == nil && len(plain) >= len(call.Digest) {
		call.Answer = plain[copy(call.Digest[:], plain):]
	}
	return call, nil
}

func oldestKeyedCall() webhook.ID { return webhook.FirstIDAt(time.Now().Add(-KeyHolds)) }

// Spending returns a context in which each write also stores call. So a key is spent exactly when its call has changed
// something, and of two calls with one key only one can commit. The other gets ErrKeyTaken.
func (s *Config) Spending(ctx context.Context, call KeyedCall) context.Context {
	return db.FenceContext(ctx, func(ctx context.Context, run db.Runner) error { return s.putKeyedCall(ctx, run, call) })
}

// SaveAnswer stores call with its answer.
func (s *Config) SaveAnswer(ctx context.Context, call KeyedCall) error {
	return s.db.Transact(ctx, "store a call's answer", func(run db.Runner) error { return s.putKeyedCall(ctx, run, call) })
}

func (s *Config) putKeyedCall(ctx context.Context, run db.Runner, call KeyedCall) error {
	var stored webhook.ID
	err := run(ctx, db.Query(`INSERT INTO keyed_calls (tenant, idempotency_key, id, sealed) VALUES ($1, $2, $3, $4)
		ON CONFLICT (tenant, idempotency_key) DO UPDATE SET id = excluded.id, sealed = excluded.sealed WHERE keyed_calls.id = excluded.id OR keyed_calls.id < $5 RETURNING id`,
		call.Tenant, call.Key, call.ID, s.sealer.Seal(callOwner(call.Tenant), slices.Concat(call.Digest[:], call.Answer)), oldestKeyedCall()).Into(&stored))
	if err == nil && stored.IsZero() {
		return ErrKeyTaken
	}
	return err
}
