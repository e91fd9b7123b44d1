package webhook

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/recapito-dev/recapito/wire"
)

// MaxEndpoints is how many endpoints one tenant may have.
const MaxEndpoints = 2000

const (
	// MinSecretLength holds for signing secrets and for API keys.
	MinSecretLength       = 24
	defaultMaxConcurrency = 100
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
	Settings        wire.EndpointSettings `json:"settings"`
	Secret          string                `json:"secret"`
	PreviousSecret  string                `json:"previousSecret,omitzero"`
	PreviousEd25519 bool                  `json:"previousEd25519,omitzero"`
	PreviousUntil   time.Time             `json:"previousUntil,omitzero"`
	DisabledReason  string                `json:"disabledReason,omitzero"`
	SwitchedOnAt    time.Time             `json:"switchedOnAt,omitzero"`
	UpdatedAt       time.Time             `json:"updatedAt"`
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

// State sums up e and its health.
func (e *Endpoint) State(health Health) wire.State {
	switch {
	case !e.Active():
		return wire.Off
	case !health.FailingSince.IsZero():
		return wire.Failing
	}
	return wire.Healthy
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
	if e.IsPolled() {
		return ValueOr(e.Settings.MaxConcurrency, defaultUnacknowledged)
	}
	return ValueOr(e.Settings.MaxConcurrency, defaultMaxConcurrency)
}

// Succeeds reports whether an answer with that status is a success.
func (e *Endpoint) Succeeds(status int) bool {
	return status/100 == 2 || slices.Contains(e.Settings.SuccessStatuses, status)
}

// Takes reports whether an attempt at d may be made. While e is off only a test's first goes, so that a repair can be checked.
func (e *Endpoint) Takes(d *Delivery) bool {
	return e.Active() || e.TakesTests() && d.Attempts == 0 && (d.Event.IsTest || strings.EqualFold(d.Event.Type, TypeTest))
}

// TakesTests reports whether there is anything to send a test to.
func (e *Endpoint) TakesTests() bool { return !e.Deleted && !e.Unreadable }

// AsSet is the settings that e was given, with credentials masked and no default filled in.
func (e *Endpoint) AsSet() wire.EndpointSettings {
	s := masked(e.Settings)
	s.IsActive, s.BodyTemplate = new(e.Active()), e.Format.Template
	return s
}

// View is e as the API shows it: defaults filled in, credentials masked, and no figures yet.
func (e *Endpoint) View(now time.Time) wire.Endpoint {
	s := e.AsSet()
	s.Kind, s.Signing = cmp.Or(s.Kind, wire.KindHTTP), cmp.Or(s.Signing, wire.SigningHMAC)
	s.Description = new(ValueOr(s.Description, ""))
	s.TimeoutMs = new(int(e.Timeout().Milliseconds()))
	s.RetryDelaysMs = e.RetryDelaysMs()
	s.RetryAuthFailures = new(ValueOr(s.RetryAuthFailures, false))
	s.MaxConcurrency = new(e.MaxConcurrency())
	s.Ordered = new(ValueOr(s.Ordered, false))
	s.AutoRecover = new(ValueOr(s.AutoRecover, false))
	state := wire.EndpointState{
		TenantID: e.Tenant, State: e.State(Health{}), PublicKey: OrNil(e.signingKey().Public()), DisabledReason: OrNil(e.DisabledReason),
		CreatedAt: wire.Time(e.Key.Time()), UpdatedAt: wire.Time(e.UpdatedAt),
	}
	if keys := e.SigningKeys(now); len(keys) > 1 && e.Format.Profile.signing.Check(keys[1]) == nil { // a new profile may not take the old key
		state.PreviousSecretExpiresAt = wire.Time(e.PreviousUntil)
	}
	return wire.Endpoint{ID: e.ID, EndpointSettings: s, EndpointState: state}
}
