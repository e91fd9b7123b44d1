package console

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"html/template"
	"io"
	"net/http/httptest"

	"github.com/recapito-dev/recapito/internal/service"
)

// answer is what a form led to.
type answer struct {
	Status                int
	Location, ContentType string
	Body                  string
}

// Once is the hidden field that makes a double click, or a reload, get the first answer and do nothing.
func (v *visit) Once() template.HTML {
	return template.HTML(`<input type="hidden" name="once" value="` + rand.Text() + `">`) //nolint:gosec // rand.Text has only letters and digits
}

// serveOnce takes a form's field once, with all that the form says, for an idempotency key.
func (c *console) serveOnce(v *visit, serve func(*visit) error) error {
	if !v.request.PostForm.Has("once") {
		return serve(v)
	}
	form := sha256.Sum256([]byte(v.request.URL.RequestURI() + "\n" + v.request.PostForm.Encode()))
	once := service.Once{Caller: v.Caller, Tenant: v.Tenant, Key: "console\n" + hex.EncodeToString(form[:])}
	first, _, err := service.DoOnce(v.ctx(), c.service, once, func(ctx context.Context) (answer, error) {
		recorded, inner := httptest.NewRecorder(), *v
		inner.response, inner.request = recorded, v.request.WithContext(ctx)
		err := serve(&inner)
		return answer{recorded.Code, recorded.Header().Get("Location"), recorded.Header().Get("Content-Type"), recorded.Body.String()}, err
	})
	if err != nil {
		return err
	}
	if first.Location != "" {
		return v.redirect(first.Location)
	}
	v.response.Header().Set("Content-Type", first.ContentType)
	v.response.WriteHeader(first.Status)
	_, _ = io.WriteString(v.response, first.Body) // fails only when the visitor has gone
	return nil
}
