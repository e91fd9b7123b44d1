package signing

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"
)

// The prefixes of Standard Webhooks: of an HMAC secret, and of the two halves of an ed25519 key.
const (
	SecretPrefix     = "whsec_"
	PrivateKeyPrefix = "whsk_"
	PublicKeyPrefix  = "whpk_"
)

// Key is what an endpoint signs with.
type Key struct {
	Secret  string
	Ed25519 bool
}

// NewKey generates a key. Every profile takes its HMAC secrets.
func NewKey(isEd25519 bool) Key {
	random, prefix := make([]byte, ed25519.SeedSize), SecretPrefix
	if rand.Read(random); isEd25519 {
		prefix = PrivateKeyPrefix
	}
	return Key{prefix + base64.StdEncoding.EncodeToString(random), isEd25519}
}

// Public returns the public half of an ed25519 key, and nothing for any other.
func (k Key) Public() string {
	if !k.Ed25519 {
		return ""
	}
	private, err := privateKey(k.Secret)
	if err != nil {
		return ""
	}
	return PublicKeyPrefix + base64.StdEncoding.EncodeToString(private[ed25519.SeedSize:])
}

// material is a Key as its algorithm takes it. One of the two is set.
type material struct {
	hmac    []byte
	ed25519 ed25519.PrivateKey
}

func (s Scheme) open(key Key) (m material, err error) {
	switch {
	case key.Ed25519 && !s.standard:
		return m, errors.New("this delivery's profile cannot be signed with ed25519; replay it")
	case key.Ed25519:
		m.ed25519, err = privateKey(key.Secret)
		return m, err
	case !s.standard:
		return material{hmac: []byte(key.Secret)}, nil
	}
	encoded, ok := strings.CutPrefix(key.Secret, SecretPrefix)
	if m.hmac, err = base64.StdEncoding.DecodeString(encoded); !ok || err != nil {
		return m, errors.New("the standard and svix profiles need a secret that is whsec_ followed by base64, or a whsk_ key with signing ed25519")
	}
	return m, nil
}

// privateKeys saves working out a key's public half, which costs as much as a signature.
var privateKeys, _ = lru.New[string, ed25519.PrivateKey](20_000) // fails only for a size below 1

// privateKey takes the seed alone, or followed by the public key as Svix writes it.
func privateKey(text string) (ed25519.PrivateKey, error) {
	if known, ok := privateKeys.Get(text); ok {
		return known, nil
	}
	encoded, ok := strings.CutPrefix(text, PrivateKeyPrefix)
	raw, err := base64.StdEncoding.DecodeString(encoded)
	if !ok || err != nil || len(raw) != ed25519.SeedSize && len(raw) != ed25519.PrivateKeySize {
		return nil, errors.New("signing with ed25519 needs a private key: whsk_ followed by the base64 of 32 or 64 bytes; leave it out to have one generated")
	}
	key := ed25519.NewKeyFromSeed(raw[:ed25519.SeedSize])
	if len(raw) == ed25519.PrivateKeySize && !key.Equal(ed25519.PrivateKey(raw)) {
		return nil, errors.New("the second half of this whsk_ key is not the public key of its first")
	}
	privateKeys.Add(text, key)
	return key, nil
}
