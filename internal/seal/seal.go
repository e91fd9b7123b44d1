// Package seal encrypts stored secrets.
package seal

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"errors"
	"slices"
)

// Key is an AES-256 key.
type Key [32]byte

// Fingerprint starts every sealed value, and says which key opens it.
type Fingerprint [4]byte

// ErrWrongKey says that a value is sealed with a key that the Sealer lacks.
var ErrWrongKey = errors.New("RECAPITO_ENCRYPTION_KEY: this database is sealed with another key; use that one, or add it to RECAPITO_DECRYPTION_KEYS")

// Sealer encrypts with one key, and decrypts with that one or the others.
type Sealer struct {
	current Fingerprint
	ciphers map[Fingerprint]cipher.AEAD
}

// New returns a Sealer that encrypts with current.
func New(current Key, others ...Key) (*Sealer, error) {
	s := &Sealer{ciphers: map[Fingerprint]cipher.AEAD{}}
	for _, key := range slices.Concat(others, []Key{current}) {
		block, err := aes.NewCipher(key[:])
		if err != nil {
			return nil, err
		}
		digest := sha256.Sum256(key[:])
		s.current = Fingerprint(digest[:])
		if s.ciphers[s.current], err = cipher.NewGCMWithRandomNonce(block); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// Seal binds the value to its tenant, so that a copy into another's row does not open.
func (s *Sealer) Seal(tenant string, plain []byte) []byte {
	return s.ciphers[s.current].Seal(slices.Clone(s.current[:]), nil, plain, []byte(tenant)) //nolint:gosec // this cipher draws its own nonce
}

// Open decrypts what Seal returned for the same tenant.
func (s *Sealer) Open(tenant string, sealed []byte) ([]byte, error) {
	if !s.HasKey(sealed) {
		return nil, errors.New("the value is damaged, or sealed with a key that this process lacks")
	}
	return s.ciphers[Fingerprint(sealed)].Open(nil, nil, sealed[len(Fingerprint{}):], []byte(tenant))
}

// Current returns the fingerprint of the key that encrypts.
func (s *Sealer) Current() []byte { return s.current[:] }

// HasKey reports whether the Sealer has the key that a sealed value, or a fingerprint, begins with.
func (s *Sealer) HasKey(sealed []byte) bool {
	return len(sealed) >= len(Fingerprint{}) && s.ciphers[Fingerprint(sealed)] != nil
}
