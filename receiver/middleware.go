package receiver

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
)

// maxBodyBytes is above the largest body that Recapito sends.
const maxBodyBytes = 5 << 20

// Store remembers which webhooks have been handled. Back it with your database when several
// processes receive, or when a restart must not forget.
type Store interface {
	Seen(ctx context.Context, key string) (bool, error)
	MarkSeen(ctx context.Context, key string) error
}

type webhookKey struct{}

// FromContext returns the webhook that Middleware verified for this request.
func FromContext(ctx context.Context) (Webhook, bool) {
	webhook, ok := ctx.Value(webhookKey{}).(Webhook)
	return webhook, ok
}

// Middleware lets through only genuine webhooks that have not been handled. It answers 401 to a
// forged one, 200 to a duplicate, and 409 to one whose first copy is still being handled. A webhook is
// marked as seen only once its handler has answered with a 2xx, so a failed one gets its retry.
func Middleware(verifier Verifier, store Store) func(http.Handler) http.Handler {
	var handling sync.Map
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			webhook, ok := verifyRequest(w, r, verifier)
			if !ok {
				return
			}
			r = r.WithContext(context.WithValue(r.Context(), webhookKey{}, webhook))
			r.Body = io.NopCloser(bytes.NewReader(webhook.Body))
			if webhook.ID == "" {
				next.ServeHTTP(w, r)
				return
			}
			// One event may reach several endpoints that are paths of one server.
			key := r.URL.EscapedPath() + " " + webhook.TenantID + " " + webhook.ID
			if _, busy := handling.LoadOrStore(key, true); busy {
				http.Error(w, "this webhook is being handled", http.StatusConflict)
				return
			}
			defer handling.Delete(key)
			if seen, err := store.Seen(r.Context(), key); err != nil {
				http.Error(w, "could not check for a duplicate", http.StatusServiceUnavailable)
				return
			} else if seen {
				_, _ = io.WriteString(w, Duplicate)
				return
			}
			answer := &statusWriter{ResponseWriter: w, status: http.StatusOK}
			next.ServeHTTP(answer, r)
			if answer.status/100 == 2 {
				// The work is done even if the sender has hung up. If this fails, a duplicate is handled again.
				_ = store.MarkSeen(context.WithoutCancel(r.Context()), key)
			}
		})
	}
}

// Duplicate is the body of Middleware's answer to a webhook that was handled before.
const Duplicate = "duplicate\n"

func verifyRequest(w http.ResponseWriter, r *http.Request, verifier Verifier) (Webhook, bool) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if err != nil {
		status := http.StatusBadRequest
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			status = http.StatusRequestEntityTooLarge
		}
		http.Error(w, "could not read the body", status)
		return Webhook{}, false
	}
	webhook, err := verifier.Verify(r.Header, body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusUnauthorized)
	}
	return webhook, err == nil
}

type statusWriter struct {
	http.ResponseWriter
	status int
	sent   bool
}

func (w *statusWriter) WriteHeader(status int) {
	if !w.sent && status >= http.StatusOK {
		w.status, w.sent = status, true
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *statusWriter) Write(body []byte) (int, error) {
	w.sent = true
	return w.ResponseWriter.Write(body)
}

func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
