package egress

import (
	"net/http"
	"strings"
	"time"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// Requests that are built as an attempt would build them, and not sent.

// ForPoller returns the signed request of an attempt at d, for a poller to take. If there can be none, failed says why.
func ForPoller(d *webhook.Delivery, endpoint *webhook.Endpoint, secrets map[string]string) (request wire.Polled, failed webhook.Outcome) {
	var header http.Header
	p, fail := prepare(d, endpoint, secrets)
	if fail == nil {
		header, fail = p.headers("")
	}
	if fail != nil {
		now := time.Now()
		return request, webhook.Outcome{StartedAt: now, FinishedAt: now, ErrorCode: fail.code, ErrorMessage: p.message(fail)}
	}
	request = wire.Polled{DeliveryID: d.ID.String(), Headers: make(map[string]string, len(header)), Body: string(p.body)}
	for name, values := range header {
		request.Headers[name] = values[0]
	}
	return request, failed
}

// Preview returns the request that an attempt at d would send, with its credentials and signature
// masked. The error is why the attempt would fail before it was sent.
func Preview(d *webhook.Delivery, endpoint *webhook.Endpoint, secrets map[string]string) (*wire.RequestPreview, error) {
	p, unprepared := prepare(d, endpoint, secrets)
	if p.body == nil {
		return nil, unprepared.error
	}
	header, fail := p.headers("")
	if fail != nil {
		return nil, fail.error
	}
	preview := &wire.RequestPreview{Method: endpoint.Settings.Method, URL: endpoint.Settings.URL, Headers: map[string]string{}, Body: p.body}
	for name, values := range header {
		preview.Headers[name] = values[0]
		// A real signature would let whoever can preview forge a webhook.
		hidden := strings.Contains(strings.ToLower(name), "signature") || strings.EqualFold(name, webhook.AuthHeader(p.credentials.Auth))
		for custom := range p.credentials.Headers {
			hidden = hidden || strings.EqualFold(name, custom) && webhook.IsSecretHeader(name)
		}
		if hidden {
			preview.Headers[name] = wire.Mask
		}
	}
	if unprepared != nil {
		return preview, unprepared.error
	}
	return preview, nil
}
