package webhook

import (
	"encoding/json/jsontext"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/recapito-dev/recapito/internal/webhook/signing"
	"github.com/recapito-dev/recapito/wire"
)

// Defaults are the operator's settings for each new endpoint that does not give them.
type Defaults struct {
	fields EndpointPatch
	// Settings are the same, as an endpoint would have them.
	Settings wire.EndpointSettings
}

// ParseDefaults reads a JSON object of an endpoint's settings, and checks it as an endpoint's would be.
func ParseDefaults(text []byte) (d Defaults, err error) {
	if err := Decode(text, &d.fields); err != nil {
		return d, err
	}
	for _, name := range []string{"id", "kind", "url", "secret", "tenantId"} {
		if d.fields[name] != nil {
			return d, Invalid(name, "is each endpoint's own; leave it out")
		}
	}
	if err := Decode(text, new(wire.EndpointInput)); err != nil { // an endpoint would pass over a read-only field
		return d, err
	}
	sample, err := NewEndpoint("", d.Under(EndpointPatch{"url": jsontext.Value(`"https://sample.invalid"`)}), func(string, *url.URL) error { return nil })
	if err != nil {
		return d, err
	}
	d.Settings = sample.AsSet()
	d.Settings.URL, d.Settings.Headers = "", sample.Settings.Headers // not masked, since every tenant gets them
	return d, checkNoCredentials(sample.Settings)
}

// checkNoCredentials keeps the operator's from going to any URL that a tenant enters.
func checkNoCredentials(s wire.EndpointSettings) error {
	hasAuth, hasKey := s.Auth.Type != wire.AuthNone, s.TLS != nil && s.TLS.ClientKey != ""
	for name := range s.Headers {
		hasAuth = hasAuth || strings.EqualFold(name, "Authorization")
	}
	if hasAuth || hasKey || len(secretUses(s)) > 0 {
		return errors.New("cannot hold auth, an Authorization header, a client certificate or a named secret, since any tenant could have it sent to their own URL")
	}
	return nil
}

// Under returns patch with each default that it neither names nor rules out.
func (d Defaults) Under(patch EndpointPatch) EndpointPatch {
	merged := EndpointPatch{}
	maps.Copy(merged, d.fields)
	drop := func(names ...string) {
		maps.DeleteFunc(merged, func(name string, _ jsontext.Value) bool { return slices.Contains(names, name) })
	}
	if patch["retryDelaysMs"] != nil || patch["retryOnFailure"] != nil {
		drop("retryDelaysMs", "retryOnFailure", "retryCount")
	}
	if patch.chooses("kind", wire.KindPoll) {
		drop(NotForPolls...)
	}
	if patch["profile"] != nil && !patch.chooses("profile", "standard", "svix") || patch.hasHMACSecret() {
		drop("signing")
	}
	maps.Copy(merged, patch)
	return merged
}

// text is empty for a field that is not a string, which NewEndpoint then refuses.
func (p EndpointPatch) text(field string) (text string) {
	_ = Decode(p[field], &text)
	return strings.TrimSpace(text)
}

func (p EndpointPatch) chooses(field string, choices ...string) bool {
	_, err := Choose(field, p.text(field), choices...)
	return err == nil
}

func (p EndpointPatch) hasHMACSecret() bool {
	key := signing.Key{Secret: p.text("secret"), Ed25519: true}
	return key.Secret != "" && key.Public() == ""
}
