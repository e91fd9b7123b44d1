// Package receiver verifies and dedupes Recapito's webhooks, in any of its profiles. It uses
// only the standard library.
package receiver

import (
	"cmp"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// DefaultTolerance is how far a webhook's timestamp may be from now.
const DefaultTolerance = 5 * time.Minute

const (
	publicKeyPrefix = "whpk_"
	// maxSignatures bounds the work that a forged request can cause, since each ed25519 check reads the whole body.
	maxSignatures = 4
)

// Why a request is not a genuine webhook.
var (
	ErrUnsigned  = errors.New("the request has no signature and timestamp")
	ErrSignature = errors.New("the signature does not match any secret")
	ErrTimestamp = errors.New("the timestamp is too far from now")
)

// Webhook is a request that has been verified.
type Webhook struct {
	// Profile is mailingcore, fire, standard or svix.
	Profile string
	// ID is the same on every attempt, and new on a replay: it is what to dedupe on. It comes from what
	// is signed. Only where a body template has replaced the envelope does it come from the unsigned
	// X-MailingCore-Delivery-Id; under fire it is then empty, and Middleware cannot dedupe.
	ID string
	// TenantID is set under mailingcore, where two tenants may give their events the same id.
	TenantID string
	// Type is the event's type, if the body has it. Under svix, the body is only the data.
	Type     string
	SignedAt time.Time
	Body     []byte
}

// Verifier checks signatures.
type Verifier struct {
	// Secrets are all tried. Before a rotation, list the new one beside the old. For an endpoint
	// that signs with ed25519, give its public key, whpk_….
	Secrets []string
	// Tolerance is DefaultTolerance when zero.
	Tolerance time.Duration
}

// signed is what a profile's headers say.
type signed struct {
	profile, id, timestamp string
	signatures             []string
}

func readHeaders(h http.Header) (s signed) {
	switch {
	case h.Get("X-MailingCore-Signature") != "":
		s.profile = "mailingcore"
		for part := range strings.SplitSeq(h.Get("X-MailingCore-Signature"), ",") {
			part = strings.TrimSpace(part)
			if timestamp, ok := strings.CutPrefix(part, "t="); ok {
				s.timestamp = timestamp
			} else {
				s.signatures = append(s.signatures, part)
			}
		}
	case h.Get("X-Fire-Signature") != "":
		s = signed{profile: "fire", timestamp: h.Get("X-Fire-Timestamp"), signatures: []string{h.Get("X-Fire-Signature"), h.Get("X-Fire-Signature-Next")}}
	case h.Get("Webhook-Signature") != "":
		s = readStandard(h, "standard", "Webhook")
	case h.Get("Svix-Signature") != "":
		s = readStandard(h, "svix", "Svix")
	}
	return s
}

func readStandard(h http.Header, profile, brand string) signed {
	if h.Get(brand+"-Id") == "" {
		return signed{}
	}
	return signed{profile: profile, id: h.Get(brand + "-Id"), timestamp: h.Get(brand + "-Timestamp"), signatures: strings.Fields(h.Get(brand + "-Signature"))}
}

// isStandard reports whether the profile follows Standard Webhooks.
func (s signed) isStandard() bool { return s.id != "" }

// matches never takes a public key for an HMAC secret, with which anyone could then sign.
func (s signed) matches(secret string, body []byte) (genuine bool) {
	if strings.Contains(secret, publicKeyPrefix) {
		return s.matchesPublicKey(secret, body)
	}
	expected := s.expected(secret, body)
	for _, signature := range s.signatures {
		genuine = expected != "" && hmac.Equal([]byte(expected), []byte(signature)) || genuine
	}
	return genuine
}

func (s signed) matchesPublicKey(text string, body []byte) bool {
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(text, publicKeyPrefix))
	if err != nil || len(key) != ed25519.PublicKeySize || !s.isStandard() {
		return false
	}
	message := slices.Concat([]byte(s.id+"."+s.timestamp+"."), body)
	return slices.ContainsFunc(s.signatures[:min(len(s.signatures), maxSignatures)], func(signature string) bool {
		encoded, ok := strings.CutPrefix(signature, "v1a,")
		decoded, err := base64.StdEncoding.DecodeString(encoded)
		return ok && err == nil && ed25519.Verify(key, message, decoded)
	})
}

// expected returns the signature that secret gives, or "" if it cannot be a secret of this profile.
func (s signed) expected(secret string, body []byte) string {
	key, prefix, label, encode := []byte(secret), s.timestamp, "v1=", hex.EncodeToString
	if s.isStandard() {
		var err error
		if key, err = base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_")); err != nil {
			return ""
		}
		prefix, label, encode = s.id+"."+s.timestamp, "v1,", base64.StdEncoding.EncodeToString
	}
	if len(key) == 0 {
		return "" // an unset variable must not become a key that everyone knows
	}
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(prefix + "."))
	mac.Write(body)
	return label + encode(mac.Sum(nil))
}

// Verify checks a request's headers against its body, which must be the bytes as they arrived.
func (v Verifier) Verify(header http.Header, body []byte) (Webhook, error) {
	s := readHeaders(header)
	seconds, err := strconv.ParseInt(s.timestamp, 10, 64)
	if err != nil {
		return Webhook{}, ErrUnsigned
	}
	if !slices.ContainsFunc(v.Secrets, func(secret string) bool { return s.matches(strings.TrimSpace(secret), body) }) {
		return Webhook{}, ErrSignature
	}
	webhook := Webhook{Profile: s.profile, ID: s.id, SignedAt: time.Unix(seconds, 0), Body: body}
	if time.Since(webhook.SignedAt).Abs() > cmp.Or(v.Tolerance, DefaultTolerance) {
		return Webhook{}, ErrTimestamp
	}
	webhook.identify(header)
	return webhook, nil
}

// identify trusts a body's id only in a whole envelope. In a template's body, "id" may be an order's.
func (w *Webhook) identify(header http.Header) {
	var envelope struct {
		ID, Type, CreatedAt, TenantID string
		Event                         struct{ ID, Type string }
		Meta                          struct{ ExecutionID string } `json:"_meta"`
	}
	_ = json.Unmarshal(w.Body, &envelope) // a template may give any shape
	if w.Profile != "svix" {
		w.Type = cmp.Or(envelope.Type, envelope.Event.Type)
	}
	switch {
	case w.ID != "":
	case w.Profile == "fire" && envelope.Meta.ExecutionID != "":
		w.ID = cmp.Or(envelope.Event.ID, envelope.Meta.ExecutionID)
	case w.Profile == "mailingcore" && envelope.ID != "" && envelope.Type != "" && envelope.CreatedAt != "" && envelope.TenantID != "":
		w.ID, w.TenantID = envelope.ID, envelope.TenantID
	default:
		w.ID = header.Get("X-MailingCore-Delivery-Id")
	}
}
