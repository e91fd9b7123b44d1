package webhook

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/recapito-dev/recapito/wire"
)

var (
	secretName      = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`)
	secretReference = regexp.MustCompile(`\{\{\s*secret\.([A-Za-z0-9_.-]+)\s*\}\}`)
)

// CheckNamedSecret accepts a secret that {{secret.NAME}} can put in a header or a URL.
func CheckNamedSecret(name, value string) error {
	var nameErr error
	if len(name) > maxIDBytes || !secretName.MatchString(name) {
		nameErr = Invalid("name", "must be 1 to 128 letters, digits or _ . -")
	}
	if value == "" {
		return errors.Join(nameErr, Invalid("value", "is required"))
	}
	return errors.Join(nameErr, CheckText("value", value, MaxCredentialBytes))
}

// Credentials are an endpoint's URL, auth and headers with their named secrets filled in.
type Credentials struct {
	URL     string
	Auth    *wire.Auth
	Headers map[string]string
	Hidden  []string // values that no log may show
}

// ResolveCredentials fills in the named secrets that e refers to.
func (e *Endpoint) ResolveCredentials(secrets map[string]string) (c Credentials, err error) {
	s := e.Settings
	if s.Auth.Type == wire.AuthNone && len(s.Headers) == 0 && !strings.Contains(s.URL, "{{") {
		return Credentials{URL: s.URL, Auth: s.Auth}, nil
	}
	fill := func(field, value string, encode func(string) string) string {
		size := len(value)
		return secretReference.ReplaceAllStringFunc(value, func(reference string) string {
			name := secretReference.FindStringSubmatch(reference)[1]
			secret, ok := secrets[name]
			if !ok {
				err = fmt.Errorf("%s needs the secret %s, which is not set; PUT /webhooks/secrets/%[2]s", field, name)
			}
			if size += len(secret) - len(reference); size > MaxCredentialBytes {
				err = fmt.Errorf("%s is longer than %d bytes with its secrets filled in", field, MaxCredentialBytes)
				return ""
			}
			encoded := encode(secret)
			c.Hidden = append(c.Hidden, secret, encoded) // a receiver may encode that once more
			return encoded
		})
	}
	s = mapCredentials(s, func(field, value string, hidden bool) string {
		if value = fill(field, value, func(secret string) string { return secret }); hidden {
			c.Hidden = append(c.Hidden, value)
		}
		return value
	})
	c.URL = fillURL(s.URL, func(part string, encode func(string) string) string { return fill("url", part, encode) })
	c.Auth, c.Headers = s.Auth, s.Headers
	return c, err
}

// CheckSecretsStay refuses an edit that would send a named secret in any way that it was not sent before.
// Even another path on the same host may belong to somebody else.
func CheckSecretsStay(before, after wire.EndpointSettings) error {
	allowed, wanted := secretUses(before), secretUses(after)
	for _, field := range slices.Sorted(maps.Keys(wanted)) {
		const fixed = "cannot be changed through a portal link while %s holds a named secret; ask whoever gave you the link"
		switch inAuth := strings.HasPrefix(field, "auth."); {
		case wanted[field] != allowed[field]:
			return ForbiddenField(field, "cannot refer to a named secret through a portal link; give the value itself")
		case after.URL != before.URL:
			return ForbiddenField("url", fixed, field)
		case ValueOr(after.TLS, wire.TLSSettings{}).CA != ValueOr(before.TLS, wire.TLSSettings{}).CA:
			return ForbiddenField("tls.ca", fixed, field)
		case inAuth && after.Auth.TokenURL != before.Auth.TokenURL:
			return ForbiddenField("auth.tokenUrl", fixed, field)
		case inAuth && after.Auth.Header != before.Auth.Header:
			return ForbiddenField("auth.header", fixed, field)
		}
	}
	return nil
}

// secretUses returns the values that refer to a named secret, by their field.
func secretUses(s wire.EndpointSettings) map[string]string {
	uses := map[string]string{}
	if secretReference.MatchString(s.URL) {
		uses["url"] = s.URL
	}
	mapCredentials(s, func(field, value string, _ bool) string {
		if secretReference.MatchString(value) {
			uses[field] = value
		}
		return value
	})
	return uses
}
