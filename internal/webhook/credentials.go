package webhook

import (
	"cmp"
	"errors"
	"maps"
	"mime"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/recapito-dev/recapito/wire"
)

// Limits on credentials.
const (
	MaxSecrets         = 200
	MaxCredentialBytes = 8192
	maxHeaders         = 30
)

var (
	reservedHeader = regexp.MustCompile(`(?i)^(host|content-(type|length|encoding)|transfer-encoding|connection|proxy-connection|keep-alive|upgrade|te|trailer|expect|` +
		`x-mailingcore-(signature|event|delivery-id)|x-fire-(timestamp|signature|signature-next)|webhook-(id|timestamp|signature))$`)
	// These are reserved only under the svix profile.
	svixHeader = regexp.MustCompile(`(?i)^svix-(id|timestamp|signature)$`)
)

// authField is one of the text fields of wire.Auth.
type authField struct {
	name, authType   string
	required, hidden bool
	of               func(*wire.Auth) *string
}

var authFields = []authField{
	{"token", wire.AuthBearer, true, true, func(a *wire.Auth) *string { return &a.Token }},
	{"header", wire.AuthAPIKey, true, false, func(a *wire.Auth) *string { return &a.Header }},
	{"value", wire.AuthAPIKey, true, true, func(a *wire.Auth) *string { return &a.Value }},
	// Some receivers take their key as the user name.
	{"username", wire.AuthBasic, false, true, func(a *wire.Auth) *string { return &a.Username }},
	{"password", wire.AuthBasic, false, true, func(a *wire.Auth) *string { return &a.Password }},
	{"tokenUrl", wire.AuthOAuth2, true, false, func(a *wire.Auth) *string { return &a.TokenURL }},
	{"clientId", wire.AuthOAuth2, true, false, func(a *wire.Auth) *string { return &a.ClientID }},
	{"clientSecret", wire.AuthOAuth2, true, true, func(a *wire.Auth) *string { return &a.ClientSecret }},
	{"clientAuth", wire.AuthOAuth2, false, false, func(a *wire.Auth) *string { return &a.ClientAuth }},
	{"scope", wire.AuthOAuth2, false, false, func(a *wire.Auth) *string { return &a.Scope }},
}

// mapCredentials returns s with each value of its auth and headers put through change. It leaves s as it was.
func mapCredentials(s wire.EndpointSettings, change func(field, value string, hidden bool) string) wire.EndpointSettings {
	auth := ValueOr(s.Auth, wire.Auth{Type: wire.AuthNone})
	for _, field := range authFields {
		if value := field.of(&auth); *value != "" {
			*value = change("auth."+field.name, *value, field.hidden)
		}
	}
	auth.Params = maps.Clone(auth.Params)
	for name, value := range auth.Params {
		auth.Params[name] = change("auth.params."+name, value, true)
	}
	headers := make(map[string]string, len(s.Headers))
	for name, value := range s.Headers {
		headers[name] = change("headers."+name, value, IsSecretHeader(name))
	}
	s.Auth, s.Headers = &auth, headers
	return s
}

// IsSecretHeader reports whether an endpoint's header may be a credential.
func IsSecretHeader(name string) bool { return !strings.EqualFold(name, "Content-Type") }

func masked(s wire.EndpointSettings) wire.EndpointSettings {
	if s.TLS != nil && s.TLS.ClientKey != "" {
		s.TLS = new(*s.TLS)
		s.TLS.ClientKey = wire.Mask
	}
	return mapCredentials(s, func(_, value string, hidden bool) string {
		if hidden {
			return wire.Mask
		}
		return value
	})
}

// settleCredentials checks auth and headers, and puts stored values back in place of masks.
func settleCredentials(s *wire.EndpointSettings, stored wire.EndpointSettings, checkURL URLCheck) (err error) {
	storedValues := map[string]string{}
	stored = mapCredentials(stored, func(field, value string, _ bool) string {
		storedValues[strings.ToLower(field)] = value
		return value
	})
	moved := !sameOrigin(s.URL, stored.URL)
	tokenMoved := s.Auth != nil && !sameOrigin(s.Auth.TokenURL, stored.Auth.TokenURL)
	*s = mapCredentials(*s, func(field, value string, hidden bool) string {
		storedValue, known := storedValues[strings.ToLower(field)]
		switch {
		case value != wire.Mask || !hidden:
			err = errors.Join(err, checkCredential(field, value))
			return value
		case !known:
			err = errors.Join(err, errNothingMasked(field))
		case moved || tokenMoved && strings.HasPrefix(field, "auth."):
			err = errors.Join(err, errMaskMoved(field))
		}
		return storedValue
	})
	return errors.Join(err, settleAuth(s.Auth, checkURL), checkHeaders(s))
}

func errNothingMasked(field string) error {
	return Invalid(field, "is masked, but no value is stored for it; give the real one")
}

func errMaskMoved(field string) error {
	return Invalid(field, "must be given again, because the URL that it goes to now has another origin")
}

func checkCredential(field, value string) error {
	if strings.Contains(secretReference.ReplaceAllString(value, ""), "{{") {
		return Invalid(field, "holds a placeholder that is not written {{secret.NAME}}")
	}
	return CheckText(field, value, MaxCredentialBytes)
}

func settleAuth(a *wire.Auth, checkURL URLCheck) (err error) {
	if a.Type, err = Choose("auth.type", a.Type, wire.AuthNone, wire.AuthBearer, wire.AuthAPIKey, wire.AuthBasic, wire.AuthOAuth2); err != nil {
		return err
	}
	for _, field := range authFields {
		switch given := *field.of(a) != ""; {
		case given && field.authType != a.Type:
			err = errors.Join(err, Invalid("auth."+field.name, "belongs to the type %s, not %s; remove it", field.authType, a.Type))
		case !given && field.authType == a.Type && field.required:
			err = errors.Join(err, Invalid("auth."+field.name, "is required for the type %s", a.Type))
		}
	}
	return errors.Join(err, checkAuthValues(a, checkURL))
}

func checkAuthValues(a *wire.Auth, checkURL URLCheck) error {
	switch {
	case len(a.Params) > maxHeaders || len(a.Params) > 0 && a.Type != wire.AuthOAuth2:
		return Invalid("auth.params", "belongs to the type %s, and holds at most %d entries", wire.AuthOAuth2, maxHeaders)
	case a.Type == wire.AuthBasic && (a.Username+a.Password == "" || strings.Contains(a.Username, ":")):
		return Invalid("auth.username", "is required for the type basic, and cannot hold a colon")
	case a.Type == wire.AuthAPIKey:
		return checkHeaderName("auth.header", a.Header)
	case a.Type == wire.AuthOAuth2:
		return checkTokenRequest(a, checkURL)
	}
	return nil
}

func checkTokenRequest(a *wire.Auth, checkURL URLCheck) (err error) {
	if a.ClientAuth != "" {
		if a.ClientAuth, err = Choose("auth.clientAuth", a.ClientAuth, wire.ClientAuthBasic, wire.ClientAuthBasicUnescaped, wire.ClientAuthPost); err != nil {
			return err
		}
	}
	if a.ClientAuth == wire.ClientAuthBasicUnescaped && strings.Contains(a.ClientID, ":") {
		return Invalid("auth.clientId", "cannot hold a colon when clientAuth is %s", a.ClientAuth)
	}
	for name := range a.Params {
		if err := CheckName("auth.params (a name)", name); err != nil {
			return err
		}
	}
	target, err := parseURL("auth.tokenUrl", a.TokenURL)
	if err != nil {
		return err
	}
	if target.User != nil {
		return Invalid("auth.tokenUrl", "holds a user and password; put them in clientId and clientSecret")
	}
	return checkURL("auth.tokenUrl", target)
}

func checkHeaders(s *wire.EndpointSettings) error {
	headers, auth := s.Headers, s.Auth
	if len(headers) > maxHeaders {
		return Invalid("headers", "has %d entries; the limit is %d", len(headers), maxHeaders)
	}
	taken := map[string]bool{strings.ToLower(AuthHeader(auth)): true}
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		err := checkHeaderName("headers", name)
		if strings.EqualFold(name, "Content-Type") {
			err = checkContentType(headers[name])
		} else if svixHeader.MatchString(name) && strings.EqualFold(strings.TrimSpace(s.Profile), "svix") {
			err = errReservedHeader("headers", name)
		}
		if err != nil {
			return err
		}
		if taken[strings.ToLower(name)] {
			return Invalid("headers", "%s is also set by auth or by another entry; keep one", name)
		}
		taken[strings.ToLower(name)] = true
	}
	return nil
}

func checkHeaderName(field, name string) error {
	if len(name) > maxNameBytes || !httpguts.ValidHeaderFieldName(name) {
		return Invalid(field, "%.40q is not a header name; use letters, digits and -", name)
	}
	if reservedHeader.MatchString(name) {
		return errReservedHeader(field, name)
	}
	return nil
}

func errReservedHeader(field, name string) error {
	return Invalid(field, "%s is set for each request and cannot be replaced; remove it", name)
}

// checkContentType allows what stays true of the body.
func checkContentType(value string) error {
	mediaType, params, err := mime.ParseMediaType(value)
	isJSON := strings.HasSuffix(mediaType, "/json") || strings.HasSuffix(mediaType, "+json") && strings.Contains(mediaType, "/")
	if err != nil || !isJSON || !strings.EqualFold(cmp.Or(params["charset"], "utf-8"), "utf-8") {
		return Invalid("headers", "Content-Type must be a JSON type such as application/cloudevents+json, since the body is JSON in UTF-8")
	}
	return nil
}

// AuthHeader names the header that auth sets, if any.
func AuthHeader(auth *wire.Auth) string {
	if auth.Type == wire.AuthNone {
		return ""
	}
	return cmp.Or(auth.Header, "Authorization")
}
