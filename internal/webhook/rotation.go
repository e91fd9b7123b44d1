package webhook

import (
	"cmp"
	"errors"
	"time"
	"unicode/utf8"

	"github.com/recapito-dev/recapito/internal/webhook/signing"
	"github.com/recapito-dev/recapito/wire"
)

// How long a previous key signs too, in seconds.
const (
	defaultOverlap = 24 * 60 * 60
	maxOverlap     = 365 * defaultOverlap
)

// NewSecret generates an HMAC secret that every profile takes.
func NewSecret() string { return signing.NewKey(false).Secret }

func (e *Endpoint) signingKey() signing.Key {
	return signing.Key{Secret: e.Secret, Ed25519: e.Settings.Signing == wire.SigningEd25519}
}

// SigningKeys returns the current key and, during a rotation, the previous one.
func (e *Endpoint) SigningKeys(now time.Time) []signing.Key {
	if now.Before(e.PreviousUntil) {
		return []signing.Key{e.signingKey(), {Secret: e.PreviousSecret, Ed25519: e.PreviousEd25519}}
	}
	return []signing.Key{e.signingKey()}
}

// ForReceiver is what a receiver verifies with. An ed25519 key's private half never leaves.
func (e *Endpoint) ForReceiver() wire.RotatedSecret {
	if key := e.signingKey(); key.Ed25519 {
		return wire.RotatedSecret{PublicKey: key.Public()}
	}
	return wire.RotatedSecret{Secret: e.Secret}
}

// Rotate gives e a new key, and lets the old one sign beside it for a while.
func (e *Endpoint) Rotate(in wire.Rotation, now time.Time) error {
	key := signing.NewKey(e.signingKey().Ed25519)
	key.Secret = cmp.Or(in.Secret, key.Secret)
	if err := errors.Join(CheckRange("overlapSeconds", in.OverlapSeconds, 0, maxOverlap), checkNotPrivate(key), checkKey(key, e.Format.Profile)); err != nil {
		return err
	}
	if key.Secret != e.Secret { // a repeated call must not end the overlap that the first one began
		e.replaceKey(key, ValueOr(in.OverlapSeconds, defaultOverlap), now)
	}
	return nil
}

func (e *Endpoint) replaceKey(key signing.Key, overlapSeconds int, now time.Time) {
	if e.EndOverlap(); overlapSeconds > 0 && e.Secret != "" {
		e.PreviousSecret, e.PreviousEd25519, e.PreviousUntil = e.Secret, e.signingKey().Ed25519, now.Add(time.Duration(overlapSeconds)*time.Second)
	}
	e.Secret = key.Secret
}

// EndOverlap stops the previous key from signing.
func (e *Endpoint) EndOverlap() {
	e.PreviousSecret, e.PreviousEd25519, e.PreviousUntil = "", false, time.Time{}
}

// settleKey gives e the key that an edit calls for. A change of signing is a rotation, since the receiver cannot have a generated key yet.
func (e *Endpoint) settleKey(in *wire.EndpointInput, profile *Profile) (err error) {
	if in.Signing, err = Choose("signing", cmp.Or(in.Signing, wire.SigningHMAC), wire.SigningHMAC, wire.SigningEd25519); err != nil {
		return err
	}
	key, now := signing.Key{Secret: in.Secret, Ed25519: in.Signing == wire.SigningEd25519}, time.Now()
	changes := key.Ed25519 != e.signingKey().Ed25519
	switch {
	case key.Ed25519 && !profile.signing.TakesEd25519():
		return Invalid("signing", "ed25519 needs the profile standard or svix, not %s", profile.Name)
	case key.Secret != "" && key.Secret != wire.Mask && key.Secret != e.Secret:
		if err := checkNotPrivate(key); err != nil {
			return err
		}
		e.replaceKey(key, 0, now)
	case changes && now.Before(e.PreviousUntil) && e.PreviousEd25519 == key.Ed25519: // it is changed back, to the key that the receiver still has
		e.replaceKey(signing.Key{Secret: e.PreviousSecret}, defaultOverlap, now)
	case changes || e.Secret == "":
		e.replaceKey(signing.NewKey(key.Ed25519), defaultOverlap, now)
	}
	key.Secret = e.Secret
	return checkKey(key, profile)
}

// checkNotPrivate keeps a private key from being shown, and handed to a receiver, as an HMAC secret.
func checkNotPrivate(key signing.Key) error {
	if !key.Ed25519 && (signing.Key{Secret: key.Secret, Ed25519: true}).Public() != "" {
		return Invalid("secret", "is an ed25519 private key; set signing to ed25519, with the profile standard or svix")
	}
	return nil
}

func checkKey(key signing.Key, profile *Profile) error {
	if err := CheckName("secret", key.Secret); err != nil {
		return err
	}
	if utf8.RuneCountInString(key.Secret) < MinSecretLength {
		return Invalid("secret", "must have at least %d characters; leave it out to have one generated", MinSecretLength)
	}
	if err := profile.signing.Check(key); err != nil {
		return Invalid("secret", "%v", err)
	}
	return nil
}
