package store

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"errors"
	"slices"
)

// EncryptionKey is an AES-256 key.
type EncryptionKey [32]byte

// fingerprint starts every sealed value, and says which key opens it.
type fingerprint [4]byte

var errWrongKey = errors.New("RECAPITO_ENCRYPTION_KEY: this database is sealed with another key; use that one, or add it to RECAPITO_DECRYPTION_KEYS")

// Sealer encrypts with one key, and decrypts with that one or the others.
type Sealer struct {
	current fingerprint
	ciphers map[fingerprint]cipher.AEAD
}

// NewSealer returns a Sealer that encrypts with current.
func NewSealer(current EncryptionKey, others ...EncryptionKey) (*Sealer, error) {
	s := &Sealer{ciphers: map[fingerprint]cipher.AEAD{}}
	for _, key := range slices.Concat(others, []EncryptionKey{current}) {
		block, err := aes.NewCipher(key[:])
		if err != nil {
			return nil, err
		}
		digest := sha256.Sum256(key[:])
		s.current = fingerprint(digest[:])
		if s.ciphers[s.current], err = cipher.NewGCMWithRandomNonce(block); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// seal binds the value to its tenant, so that a copy into another's row does not open.
func (s *Sealer) seal(tenant string, plain []byte) []byte {
	return s.ciphers[s.current].Seal(slices.Clone(s.current[:]), nil, plain, []byte(tenant)) //nolint:gosec // this cipher draws its own nonce
}

func (s *Sealer) open(tenant string, sealed []byte) ([]byte, error) {
	size := len(fingerprint{})
	if len(sealed) < size || s.ciphers[fingerprint(sealed)] == nil {
		return nil, errWrongKey
	}
	return s.ciphers[fingerprint(sealed)].Open(nil, nil, sealed[size:], []byte(tenant))
}

// checkSeals makes sure that every key in use is at hand. The deployment's row names the first
// key even before anything is sealed, so two processes cannot begin with different ones.
func (s *Store) checkSeals(ctx context.Context) error {
	if s.sealer == nil {
		return nil // opened only to migrate
	}
	var inUse [][]byte
	err := s.db.write(ctx,
		query("UPDATE deployment SET seal = $1 WHERE seal IS NULL", s.sealer.current[:]),
		collect(query(`SELECT seal FROM deployment
			UNION SELECT substr(sealed, 1, 4) FROM endpoints WHERE sealed IS NOT NULL
			UNION SELECT substr(sealed, 1, 4) FROM secrets`), &inUse))
	if err == nil && slices.ContainsFunc(inUse, func(key []byte) bool { return s.sealer.ciphers[fingerprint(key)] == nil }) {
		return errWrongKey
	}
	return err
}

// Reseal encrypts every stored secret with the current key, and returns how many needed it. It is
// safe beside running processes that know that key.
func (s *Store) Reseal(ctx context.Context) (count int, err error) {
	type sealedValue struct {
		tenant, name string
		sealed       []byte
	}
	for _, table := range []struct{ name, column string }{{"endpoints", "id"}, {"secrets", "name"}} {
		var stale []sealedValue
		err := s.db.browse(ctx, query("SELECT tenant, "+table.column+", sealed FROM "+table.name+" WHERE substr(sealed, 1, 4) <> $1", s.sealer.current[:]).
			each(func(scan scanner) error {
				var v sealedValue
				err := scan(&v.tenant, &v.name, &v.sealed)
				stale = append(stale, v)
				return err
			}))
		if err != nil {
			return count, err
		}
		for _, v := range stale {
			plain, err := s.sealer.open(v.tenant, v.sealed)
			if err != nil {
				return count, err
			}
			// A value that was edited meanwhile no longer matches, and its editor has sealed it.
			if err := s.db.write(ctx, query("UPDATE "+table.name+" SET sealed = $1 WHERE tenant = $2 AND "+table.column+" = $3 AND sealed = $4",
				s.sealer.seal(v.tenant, plain), v.tenant, v.name, v.sealed)); err != nil {
				return count, err
			}
			count++
		}
	}
	return count, s.db.write(ctx, query("UPDATE deployment SET seal = $1", s.sealer.current[:]))
}
