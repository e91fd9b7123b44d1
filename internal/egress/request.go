package egress

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// failure is why an attempt failed.
type failure struct {
	code wire.ErrorCode
	error
}

// prepared is a request with all but its OAuth2 token and signature.
type prepared struct {
	delivery    *webhook.Delivery
	endpoint    *webhook.Endpoint
	body        []byte
	credentials webhook.Credentials
}

func prepare(d *webhook.Delivery, endpoint *webhook.Endpoint, secrets map[string]string) (p prepared, fail *failure) {
	p = prepared{delivery: d, endpoint: endpoint}
	var err error
	if p.body, err = d.Body(); err != nil {
		return p, &failure{wire.Internal, err}
	}
	if p.credentials, err = endpoint.ResolveCredentials(secrets); err != nil {
		return p, &failure{wire.AuthFailed, err}
	}
	return p, nil
}

func (p *prepared) request(ctx context.Context, accessToken string) (*http.Request, *failure) {
	request, err := http.NewRequestWithContext(ctx, p.endpoint.Settings.Method, p.credentials.URL, bytes.NewReader(p.body))
	if err != nil {
		return nil, &failure{wire.Internal, err}
	}
	keepTarget(request, p.credentials.URL)
	var fail *failure
	request.Header, fail = p.headers(accessToken)
	return request, fail
}

// headers signs the body afresh.
func (p *prepared) headers(accessToken string) (http.Header, *failure) {
	now := time.Now()
	header, err := p.delivery.Format.Profile.Headers(p.delivery, p.body, p.endpoint.SigningKeys(now), now)
	if err != nil {
		return nil, &failure{wire.AuthFailed, err}
	}
	for name, value := range p.credentials.Headers {
		setHeader(header, name, value)
	}
	if auth := p.credentials.Auth; auth.Type != wire.AuthNone {
		scheme, value := "Bearer ", cmp.Or(auth.Token, accessToken)
		switch auth.Type {
		case wire.AuthAPIKey:
			scheme, value = "", auth.Value
		case wire.AuthBasic:
			scheme, value = "Basic ", basicCredential(auth.Username, auth.Password)
		}
		p.credentials.Hidden = append(p.credentials.Hidden, value)
		setHeader(header, webhook.AuthHeader(auth), scheme+value)
	}
	return header, nil
}

func basicCredential(username, password string) string {
	return base64.StdEncoding.EncodeToString([]byte(username + ":" + password))
}

// setHeader keeps the name as it was typed, unless it replaces one of ours.
func setHeader(h http.Header, name, value string) {
	if canonical := http.CanonicalHeaderKey(name); h[canonical] != nil {
		name = canonical
	}
	h[name] = []string{value}
}

// keepTarget stops net/url from re-encoding the path, which can break a receiver's routing or signed URL.
func keepTarget(request *http.Request, typed string) {
	target, _, _ := strings.Cut(webhook.RequestTarget(typed), "#")
	path, query, _ := strings.Cut(escapeNonASCII(target), "?")
	request.URL.RawQuery = query
	if path != "" && !strings.HasPrefix(path, "//") { // net/url would take that for a host
		request.URL.Opaque = path
	}
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
}

func escapeNonASCII(text string) string {
	if isASCII(text) {
		return text
	}
	var escaped []byte
	for _, b := range []byte(text) {
		if b >= utf8.RuneSelf {
			escaped = fmt.Appendf(escaped, "%%%02X", b)
		} else {
			escaped = append(escaped, b)
		}
	}
	return string(escaped)
}
