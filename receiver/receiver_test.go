package receiver

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/internal/webhook/signing"
)

const secret = "whsec_c2VjcmV0IG9mIHRoZSByZWNlaXZlcg=="

func newDelivery(t *testing.T, profile, template, data string) *webhook.Delivery {
	t.Helper()
	format, err := webhook.NewFormat(webhook.NewID(), profile, []byte(template))
	require.NoError(t, err)
	return &webhook.Delivery{ID: webhook.NewID(), Format: format, Event: &webhook.Event{Key: webhook.NewID(), Tenant: "acme", Type: "a.b", Data: []byte(data)}}
}

func sign(t *testing.T, d *webhook.Delivery, at time.Time) (http.Header, []byte) {
	t.Helper()
	return signWith(t, signing.Key{Secret: secret}, d, at)
}

func signWith(t *testing.T, key signing.Key, d *webhook.Delivery, at time.Time) (http.Header, []byte) {
	t.Helper()
	body, err := d.Body()
	require.NoError(t, err)
	sent, err := d.Format.Profile.Headers(d, body, []signing.Key{key}, at)
	require.NoError(t, err)
	header := http.Header{}
	for name, values := range sent {
		header.Set(name, values[0])
	}
	return header, body
}

func TestVerify(t *testing.T) {
	for _, profile := range webhook.ProfileNames() {
		d, verifier := newDelivery(t, profile, "", `{"type":"a.b"}`), Verifier{Secrets: []string{"another", secret, ""}}
		header, body := sign(t, d, time.Now().Add(-4*time.Minute))
		got, err := verifier.Verify(header, body)
		require.NoError(t, err)
		require.Equal(t, profile, got.Profile)
		require.Equal(t, profile != "svix", got.Type == "a.b")
		require.Contains(t, []string{d.ID.String(), d.EventID()}, got.ID)

		_, err = verifier.Verify(header, append(body, ' '))
		require.ErrorIs(t, err, ErrSignature)
		_, err = Verifier{Secrets: []string{"whsec_YW5vdGhlcg=="}}.Verify(header, body)
		require.ErrorIs(t, err, ErrSignature)
		_, err = verifier.Verify(http.Header{}, body)
		require.ErrorIs(t, err, ErrUnsigned)
		for _, off := range []time.Duration{-6 * time.Minute, 6 * time.Minute} {
			_, err = verifier.Verify(sign(t, d, time.Now().Add(off)))
			require.ErrorIs(t, err, ErrTimestamp)
		}
	}
}

func TestAPublicKeyVerifiesAndCannotSign(t *testing.T) {
	key := signing.NewKey(true)
	verifier := Verifier{Secrets: []string{"whpk_short", signing.NewKey(true).Public(), key.Public()}}
	for _, profile := range []string{"standard", "svix"} {
		header, body := signWith(t, key, newDelivery(t, profile, "", "1"), time.Now())
		_, err := verifier.Verify(header, body)
		require.NoError(t, err)
		_, err = verifier.Verify(header, append(body, ' '))
		require.ErrorIs(t, err, ErrSignature)
	}
	for profile, asSecret := range map[string]string{"mailingcore": key.Public(), "fire": key.Public(), "standard": strings.Replace(key.Public(), "whpk_", "whsec_", 1)} {
		_, err := verifier.Verify(signWith(t, signing.Key{Secret: asSecret}, newDelivery(t, profile, "", "1"), time.Now()))
		require.ErrorIs(t, err, ErrSignature, profile)
	}
}

func TestAnEmptySecretVerifiesNothing(t *testing.T) {
	mac, now := hmac.New(sha256.New, nil), time.Now().Unix()
	fmt.Fprintf(mac, "%d.{}", now)
	_, err := Verifier{Secrets: []string{""}}.Verify(http.Header{"X-Mailingcore-Signature": {fmt.Sprintf("t=%d,v1=%x", now, mac.Sum(nil))}}, []byte("{}"))
	require.ErrorIs(t, err, ErrSignature)
}

// serve returns a function that posts a delivery to a receiver, and returns its answer's status.
func serve(t *testing.T, handle http.HandlerFunc) func(*webhook.Delivery) int {
	server := httptest.NewServer(Middleware(Verifier{Secrets: []string{secret}}, NewMemoryStore(time.Hour))(handle))
	t.Cleanup(server.Close)
	return func(d *webhook.Delivery) int {
		header, body := sign(t, d, time.Now())
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL, strings.NewReader(string(body)))
		require.NoError(t, err)
		request.Header = header
		response, err := server.Client().Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
}

func TestAWebhookIsSeenOnlyOnceItsHandlerHasSucceeded(t *testing.T) {
	for _, profile := range webhook.ProfileNames() {
		for _, template := range []string{"", `{"id":"an order's","n":"{{data}}","_meta":{"executionId":"{{delivery.id}}"}}`} {
			var handled []string
			post := serve(t, func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				if handled = append(handled, string(body)); len(handled) == 1 {
					w.WriteHeader(http.StatusInternalServerError)
				}
			})
			first, second := newDelivery(t, profile, template, "1"), newDelivery(t, profile, template, "2")
			require.Equal(t, []int{500, 200, 200, 200}, []int{post(first), post(first), post(first), post(second)})
			require.Len(t, handled, 3)
			require.Equal(t, handled[0], handled[1])
			require.NotEqual(t, handled[1], handled[2])
		}
	}
}

func TestTwoEventsWithOneTemplatedBodyAreBothHandled(t *testing.T) {
	handled := 0
	post := serve(t, func(http.ResponseWriter, *http.Request) { handled++ })
	for _, profile := range webhook.ProfileNames() {
		post(newDelivery(t, profile, `{"text":"an order was paid"}`, "1"))
		post(newDelivery(t, profile, `{"text":"an order was paid"}`, "1"))
	}
	require.Equal(t, 2*len(webhook.ProfileNames()), handled)
}

func TestACopyThatArrivesDuringTheFirstIsToldToRetry(t *testing.T) {
	d, during := newDelivery(t, "fire", "", "1"), 0
	var post func(*webhook.Delivery) int
	post = serve(t, func(http.ResponseWriter, *http.Request) { during = post(d) })
	require.Equal(t, 200, post(d))
	require.Equal(t, http.StatusConflict, during)
}

func TestTheMemoryStoreForgets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := NewMemoryStore(24 * time.Hour)
		require.NoError(t, store.MarkSeen(t.Context(), "a"))
		for _, want := range []bool{true, false} {
			time.Sleep(23 * time.Hour)
			seen, err := store.Seen(t.Context(), "a")
			require.NoError(t, err)
			require.Equal(t, want, seen)
		}
	})
}

func FuzzNoHeaderVerifiesWithoutTheSecret(f *testing.F) {
	f.Add("t=1,v1=,,", "v1,  v1,", "1")
	f.Fuzz(func(t *testing.T, mailingCore, other, timestamp string) {
		for _, header := range []http.Header{
			{"X-Mailingcore-Signature": {mailingCore}},
			{"X-Fire-Signature": {other}, "X-Fire-Timestamp": {timestamp}},
			{"Webhook-Signature": {other}, "Webhook-Timestamp": {timestamp}, "Webhook-Id": {"a"}},
		} {
			_, err := Verifier{Secrets: []string{secret, "", "not base64"}, Tolerance: 1 << 62}.Verify(header, []byte("{}"))
			require.Error(t, err)
		}
	})
}
