package webhook

import (
	"net/http"
	"slices"
	"time"

	"github.com/recapito-dev/recapito/internal/webhook/signing"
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
	jitters         bool // its own waits are up to a tenth longer, so that deliveries that failed together part
	waitsForTokens  bool // a token server that is down is retried like a receiver
	userAgent       string
	envelope        func(out []byte, d *Delivery) []byte
	signing         signing.Scheme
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
		envelope: mailingCoreEnvelope, signing: signing.MailingCore,
	},
	{
		Name: "fire", timeoutMs: 30 * second, retryDelaysMs: []int64{}, userAgent: "Recapito/1.0",
		envelope: fireEnvelope, signing: signing.Fire,
	},
	{
		Name: "standard", timeoutMs: 15 * second,
		retryDelaysMs:      []int64{5 * second, 5 * minute, 30 * minute, 2 * hour, 5 * hour, 10 * hour, 14 * hour, 20 * hour, 24 * hour},
		RetriesDeadLetters: true, obeysRetryAfter: true, waitsForTokens: true, obeysGone: true, jitters: true, userAgent: "Recapito/1.0",
		envelope: standardEnvelope, signing: signing.Standard,
	},
	{
		Name: "svix", timeoutMs: 15 * second, retryDelaysMs: []int64{5 * second, 5 * minute, 30 * minute, 2 * hour, 5 * hour, 10 * hour, 10 * hour},
		RetriesDeadLetters: true, obeysRetryAfter: true, waitsForTokens: true, obeysGone: true, jitters: true, userAgent: "Recapito/1.0",
		envelope: func(out []byte, d *Delivery) []byte { return append(out, d.Event.Data...) }, signing: signing.Svix,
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

// ProfilesWithoutRetry names those under which a dead letter can only be replayed.
func ProfilesWithoutRetry() (names []string) {
	for _, profile := range profiles {
		if !profile.RetriesDeadLetters {
			names = append(names, profile.Name)
		}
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
func (p *Profile) Headers(d *Delivery, body []byte, keys []signing.Key, now time.Time) (http.Header, error) {
	h := http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json"}, "User-Agent": {p.userAgent}}
	if d.Event.IsTest {
		h.Set(wire.TestHeader, "true")
	}
	return h, p.signing.Sign(h, signing.Message{DeliveryID: d.ID.String(), EventID: d.EventID(), EventType: d.Event.Type, Body: body}, keys, now)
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
