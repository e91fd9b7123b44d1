package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/recapito-dev/recapito/wire"
)

// Profile is a wire format with its default policy.
type Profile struct {
	Name string
	// RetriesDeadLetters is false where receivers expect never to see an id again after its last attempt.
	RetriesDeadLetters bool

	timeoutMs       int
	retryDelaysMs   []int64
	obeysRetryAfter bool
	obeysGone       bool
	waitsForTokens  bool // a token server that is down is retried like a receiver
	userAgent       string
	envelope        func(out []byte, d *Delivery) []byte
	key             func(secret string) ([]byte, error)
	// sign gets the current key first and, during a rotation, the previous one second.
	sign func(h http.Header, d *Delivery, timestamp string, body []byte, keys [][]byte)
}

const (
	second = 1000
	minute = 60 * second
	hour   = 60 * minute
)

var profiles = []*Profile{
	{
		Name: "mailingcore", timeoutMs: 10 * second, retryDelaysMs: []int64{10 * second, 20 * second, 40 * second, 80 * second},
		RetriesDeadLetters: true, obeysRetryAfter: true, waitsForTokens: true, userAgent: "MailingCore-Webhook/1.0",
		envelope: mailingCoreEnvelope, key: keyAsWritten, sign: signMailingCore,
	},
	{
		Name: "fire", timeoutMs: 30 * second, retryDelaysMs: []int64{}, userAgent: "Recapito/1.0",
		envelope: fireEnvelope, key: keyAsWritten, sign: signFire,
	},
	{
		Name: "standard", timeoutMs: 15 * second,
		retryDelaysMs:      []int64{5 * second, 5 * minute, 30 * minute, 2 * hour, 5 * hour, 10 * hour, 14 * hour, 20 * hour, 24 * hour},
		RetriesDeadLetters: true, obeysRetryAfter: true, waitsForTokens: true, obeysGone: true, userAgent: "Recapito/1.0",
		envelope: standardEnvelope, key: keyDecoded, sign: signStandard,
	},
}

// ProfileNames lists the profiles, the default first.
func ProfileNames() []string {
	var names []string
	for _, profile := range profiles {
		names = append(names, profile.Name)
	}
	return names
}

// ProfileNamed returns a profile; the empty name is the default.
func ProfileNamed(name string) (*Profile, error) {
	if name == "" {
		return profiles[0], nil
	}
	names := ProfileNames()
	name, err := Choose("profile", name, names...)
	if err != nil {
		return nil, err
	}
	return profiles[slices.Index(names, name)], nil
}

// Headers returns the signed headers of an attempt made at now.
func (p *Profile) Headers(d *Delivery, body []byte, secrets []string, now time.Time) (http.Header, error) {
	var keys [][]byte
	var err error
	for _, secret := range secrets {
		var key []byte
		if key, err = p.key(secret); err == nil {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, err
	}
	h := http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json"}, "User-Agent": {p.userAgent}}
	p.sign(h, d, strconv.FormatInt(now.Unix(), 10), body, keys)
	return h, nil
}

func keyAsWritten(secret string) ([]byte, error) { return []byte(secret), nil }

func keyDecoded(secret string) ([]byte, error) {
	encoded, ok := strings.CutPrefix(secret, secretPrefix)
	key, err := base64.StdEncoding.DecodeString(encoded)
	if !ok || err != nil {
		return nil, errors.New("the standard profile needs a secret that is whsec_ followed by base64")
	}
	return key, nil
}

func mac(key []byte, prefix string, body []byte) []byte {
	h := hmac.New(sha256.New, key)
	h.Write([]byte(prefix + "."))
	h.Write(body)
	return h.Sum(nil)
}

// Header names are set as receivers' docs spell them, and not in Go's canonical form.

func signMailingCore(h http.Header, d *Delivery, timestamp string, body []byte, keys [][]byte) {
	signature := append(append(make([]byte, 0, 160), "t="...), timestamp...)
	for _, key := range keys {
		signature = hex.AppendEncode(append(signature, ",v1="...), mac(key, timestamp, body))
	}
	h["X-MailingCore-Signature"] = []string{string(signature)}
	h["X-MailingCore-Event"] = []string{d.Event.Type}
	h["X-MailingCore-Delivery-Id"] = []string{d.ID.String()}
}

func signFire(h http.Header, _ *Delivery, timestamp string, body []byte, keys [][]byte) {
	signature := func(key []byte) []string { return []string{"v1=" + hex.EncodeToString(mac(key, timestamp, body))} }
	h["X-Fire-Timestamp"] = []string{timestamp}
	h["X-Fire-Signature"] = signature(keys[len(keys)-1])
	if len(keys) > 1 {
		h["X-Fire-Signature-Next"] = signature(keys[0])
	}
}

func signStandard(h http.Header, d *Delivery, timestamp string, body []byte, keys [][]byte) {
	id := d.ID.String()
	var signatures []string
	for _, key := range keys {
		signatures = append(signatures, "v1,"+base64.StdEncoding.EncodeToString(mac(key, id+"."+timestamp, body)))
	}
	h["webhook-id"] = []string{id}
	h["webhook-timestamp"] = []string{timestamp}
	h["webhook-signature"] = []string{strings.Join(signatures, " ")}
}

// Envelopes are joined by hand because an encoder would respace the event's data.

func member(out []byte, opening, text string) []byte {
	return appendString(append(out, opening...), text)
}

func createdAt(d *Delivery) string { return wire.Time(d.Event.Key.Time()).String() }

func mailingCoreEnvelope(out []byte, d *Delivery) []byte {
	out = member(out, `{"id":`, d.EventID())
	out = member(out, `,"type":`, d.Event.Type)
	out = member(out, `,"createdAt":`, createdAt(d))
	out = member(out, `,"tenantId":`, d.Event.Tenant)
	return append(append(append(out, `,"data":`...), d.Event.Data...), '}')
}

func fireEnvelope(out []byte, d *Delivery) []byte {
	run := "1"
	if !d.ReplayOf.IsZero() {
		run = "2"
	}
	out = member(out, `{"event":{"id":`, d.ID.String())
	out = member(out, `,"type":`, d.Event.Type)
	out = member(out, `,"createdAt":`, createdAt(d))
	out = append(append(out, `},"data":`...), d.Event.Data...)
	out = member(out, `,"_meta":{"executionId":`, d.ID.String())
	out = member(out, `,"flowId":`, d.EndpointID)
	return append(member(out, `,"attempt":`, run), "}}"...)
}

func standardEnvelope(out []byte, d *Delivery) []byte {
	out = member(out, `{"type":`, d.Event.Type)
	out = member(out, `,"timestamp":`, createdAt(d))
	return append(append(append(out, `,"data":`...), d.Event.Data...), '}')
}

// UnsetDefaults unsets the settings that are as p would have them anyway.
func (p *Profile) UnsetDefaults(s *wire.EndpointSettings) {
	if ValueOr(s.TimeoutMs, 0) == p.timeoutMs {
		s.TimeoutMs = nil
	}
	if slices.Equal(s.RetryDelaysMs, p.retryDelaysMs) {
		s.RetryDelaysMs = nil
	}
}
