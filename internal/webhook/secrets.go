package webhook

import (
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

// CheckNamedSecret accepts a secret that {{secret.NAME}} can put in a header.
func CheckNamedSecret(name, value string) error {
	if len(name) > maxIDBytes || !secretName.MatchString(name) {
		return Invalid("name", "must be 1 to 128 letters, digits or _ . -")
	}
	if value == "" {
		return Invalid("value", "is required")
	}
	return CheckText("value", value, MaxCredentialBytes)
}

// Credentials are an endpoint's auth and headers with their named secrets filled in.
type Credentials struct {
	Auth    *wire.Auth
	Headers map[string]string
	Hidden  []string // values that no log may show
}

// ResolveCredentials fills in the named secrets that e refers to.
func (e *Endpoint) ResolveCredentials(secrets map[string]string) (c Credentials, err error) {
	if e.Settings.Auth.Type == wire.AuthNone && len(e.Settings.Headers) == 0 {
		return Credentials{Auth: e.Settings.Auth}, nil
	}
	resolved := mapCredentials(e.Settings, func(field, value string, hidden bool) string {
		size := len(value)
		value = secretReference.ReplaceAllStringFunc(value, func(reference string) string {
			name := secretReference.FindStringSubmatch(reference)[1]
			secret, ok := secrets[name]
			if !ok {
				err = fmt.Errorf("%s needs the secret %s, which is not set; PUT /webhooks/secrets/%[2]s", field, name)
			}
			if size += len(secret) - len(reference); size > MaxCredentialBytes {
				err = fmt.Errorf("%s is longer than %d bytes with its secrets filled in", field, MaxCredentialBytes)
				return ""
			}
			c.Hidden = append(c.Hidden, secret)
			return secret
		})
		if hidden {
			c.Hidden = append(c.Hidden, value)
		}
		return value
	})
	c.Auth, c.Headers = resolved.Auth, resolved.Headers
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
	mapCredentials(s, func(field, value string, _ bool) string {
		if secretReference.MatchString(value) {
			uses[field] = value
		}
		return value
	})
	return uses
}
