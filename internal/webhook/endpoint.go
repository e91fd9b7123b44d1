package webhook

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"time"
	"unicode/utf8"

	"github.com/recapito-dev/recapito/internal/webhook/signing"
	"github.com/recapito-dev/recapito/wire"
)

// MaxEndpoints is how many endpoints one tenant may have.
const MaxEndpoints = 2000

const (
	// MinSecretLength holds for signing secrets and for API keys.
	MinSecretLength       = 24
	defaultMaxConcurrency = 100
	defaultOverlap        = 24 * 60 * 60
	maxOverlap            = 365 * defaultOverlap
)

// Endpoint is a receiver of a tenant's webhooks. A loaded one is shared, so change only a copy.
type Endpoint struct {
	Key        ID      `json:"-"`
	Tenant     string  `json:"-"`
	ID         string  `json:"-"`
	Version    int64   `json:"-"`
	Format     *Format `json:"-"`
	Deleted    bool    `json:"-"`
	Unreadable bool    `json:"-"`

	// The rest is stored as one sealed document.
	Settings       wire.EndpointSettings `json:"settings"`
	Secret         string                `json:"secret"`
	PreviousSecret string                `json:"previousSecret,omitzero"`
	PreviousUntil  time.Time             `json:"previousUntil,omitzero"`
	DisabledReason string                `json:"disabledReason,omitzero"`
	SwitchedOnAt   time.Time             `json:"switchedOnAt,omitzero"`
	UpdatedAt      time.Time             `json:"updatedAt"`
}

// UnreadableReason is shown for an endpoint whose row is damaged.
const UnreadableReason = "the endpoint's stored settings cannot be read; restore its row, or delete it and create it again"

// MarkUnreadable shows e as switched off, which makes its deliveries wait.
func (e *Endpoint) MarkUnreadable() {
	e.Unreadable, e.Settings, e.DisabledReason = true, wire.EndpointSettings{IsActive: new(false)}, UnreadableReason
}

// Edits is how often e has been edited.
func (e *Endpoint) Edits() int64 { return e.Version - 1 }

// Active reports whether e is to get webhooks.
func (e *Endpoint) Active() bool { return !e.Deleted && ValueOr(e.Settings.IsActive, true) }

// SetActive switches e on or off. Reason is empty when its owner does it.
func (e *Endpoint) SetActive(active bool, reason string) {
	if active == e.Active() {
		return
	}
	e.Settings.IsActive, e.DisabledReason = &active, reason
	if active {
		e.SwitchedOnAt = time.Now()
	}
}

// Timeout bounds a whole attempt.
func (e *Endpoint) Timeout() time.Duration {
	return time.Duration(ValueOr(e.Settings.TimeoutMs, e.Format.Profile.timeoutMs)) * time.Millisecond
}

// RetryDelaysMs returns the waits between attempts.
func (e *Endpoint) RetryDelaysMs() []int64 {
	if e.Settings.RetryDelaysMs == nil {
		return e.Format.Profile.retryDelaysMs
	}
	return e.Settings.RetryDelaysMs
}

// MaxConcurrency is the most attempts that may be in flight to e.
func (e *Endpoint) MaxConcurrency() int {
	return ValueOr(e.Settings.MaxConcurrency, defaultMaxConcurrency)
}

// SigningSecrets returns the current secret and, during a rotation, the previous one.
func (e *Endpoint) SigningSecrets(now time.Time) []string {
	if now.Before(e.PreviousUntil) {
		return []string{e.Secret, e.PreviousSecret}
	}
	return []string{e.Secret}
}

// Rotate gives e a new secret, and lets the old one sign beside it for a while.
func (e *Endpoint) Rotate(in wire.Rotation, now time.Time) error {
	secret := cmp.Or(in.Secret, NewSecret())
	if err := cmp.Or(checkRange("overlapSeconds", in.OverlapSeconds, 0, maxOverlap), checkSecret(secret, e.Format.Profile)); err != nil {
		return err
	}
	if secret == e.Secret {
		return nil // a repeated call must not end the overlap that the first one began
	}
	e.EndOverlap()
	if overlap := ValueOr(in.OverlapSeconds, defaultOverlap); overlap > 0 {
		e.PreviousSecret, e.PreviousUntil = e.Secret, now.Add(time.Duration(overlap)*time.Second)
	}
	e.Secret = secret
	return nil
}

// EndOverlap stops the previous secret from signing.
func (e *Endpoint) EndOverlap() { e.PreviousSecret, e.PreviousUntil = "", time.Time{} }

// NewSecret generates a signing secret that every profile takes.
func NewSecret() string {
	key := make([]byte, 32)
	rand.Read(key)
	return signing.SecretPrefix + base64.StdEncoding.EncodeToString(key)
}

func checkSecret(secret string, profile *Profile) error {
	if err := CheckName("secret", secret); err != nil {
		return err
	}
	if utf8.RuneCountInString(secret) < MinSecretLength {
		return Invalid("secret", "must have at least %d characters; leave it out to have one generated", MinSecretLength)
	}
	if err := profile.signing.CheckSecret(secret); err != nil {
		return Invalid("secret", "%v", err)
	}
	return nil
}

// View is e as the API shows it: defaults filled in, credentials masked, and no figures yet.
func (e *Endpoint) View(now time.Time) wire.Endpoint {
	s := masked(e.Settings)
	s.Description = new(ValueOr(s.Description, ""))
	s.IsActive = new(e.Active())
	s.TimeoutMs = new(int(e.Timeout().Milliseconds()))
	s.RetryDelaysMs = e.RetryDelaysMs()
	s.BodyTemplate = e.Format.Template
	s.RetryAuthFailures = new(ValueOr(s.RetryAuthFailures, false))
	s.MaxConcurrency = new(e.MaxConcurrency())
	s.Ordered = new(ValueOr(s.Ordered, false))
	state := wire.EndpointState{
		TenantID: e.Tenant, DisabledReason: OrNil(e.DisabledReason),
		CreatedAt: wire.Time(e.Key.Time()), UpdatedAt: wire.Time(e.UpdatedAt),
	}
	if now.Before(e.PreviousUntil) {
		state.PreviousSecretExpiresAt = wire.Time(e.PreviousUntil)
	}
	return wire.Endpoint{ID: e.ID, EndpointSettings: s, EndpointState: state}
}
