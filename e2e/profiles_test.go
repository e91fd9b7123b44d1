package e2e

import (
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/receiver"
	"github.com/recapito-dev/recapito/wire"
)

var profiles = []string{"mailingcore", "fire", "standard", "svix"}

func profile(name string) string { return fmt.Sprintf(`"profile":%q`, name) }

func signedAt(t *testing.T, h hit) string {
	t.Helper()
	match := regexp.MustCompile(`^t=(\d+),`).FindStringSubmatch(h.Header.Get("X-MailingCore-Signature"))
	require.NotNil(t, match)
	return match[1]
}

func verifies(h hit, secret string) error {
	_, err := receiver.Verifier{Secrets: []string{secret}}.Verify(h.Header, []byte(h.body))
	return err
}

// firstWebhook publishes one event to a new endpoint, and checks what every profile has in common.
func firstWebhook(tn *tenant, profileName string) (wire.Endpoint, wire.Delivery, hit, string) {
	t, s := tn.t, newSink(tn.t)
	endpoint := tn.endpoint(s.URL, profile(profileName))
	d := tn.ends(tn.send(), wire.Succeeded)
	h := s.await(1)[0]
	require.Equal(t, "POST", h.Method)
	require.Equal(t, "application/json", h.Header.Get("Content-Type"))
	require.Equal(t, "application/json", h.Header.Get("Accept"))
	require.Equal(t, h.body, string(d.Payload))
	require.NoError(t, verifies(h, endpoint.Secret))
	require.Regexp(t, `^whsec_[A-Za-z0-9+/]{43}=$`, endpoint.Secret)
	createdAt := must(tn.Event(t.Context(), d.EventID))(t).CreatedAt.String()
	require.Regexp(t, `^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$`, createdAt)
	return endpoint, d, h, createdAt
}

func TestMailingCoreOnTheWire(t *testing.T) {
	tn := begin(t)
	endpoint, d, h, createdAt := firstWebhook(tn, "mailingcore")
	require.Equal(t, fmt.Sprintf(`{"id":%q,"type":"order.paid","createdAt":%q,"tenantId":%q,"data":{"total":120}}`, d.EventID, createdAt, tn.Tenant), h.body)
	require.Equal(t, "MailingCore-Webhook/1.0", h.UserAgent())
	require.Equal(t, "order.paid", h.Header.Get("X-MailingCore-Event"))
	require.Equal(t, d.ID, h.deliveryID())
	at := signedAt(t, h)
	require.Equal(t, "t="+at+",v1="+hexHMAC(endpoint.Secret, at+"."+h.body), h.Header.Get("X-MailingCore-Signature"))
	require.InDelta(t, h.at.Unix(), must(strconv.Atoi(at))(t), 30)

	require.Regexp(t, `^evt_`, d.EventID)
	require.Regexp(t, `^ep_`, d.EndpointID)
	require.Equal(t, 1, d.Attempt)
	require.Equal(t, wire.Result{StatusCode: new(200), ResponseBody: new("")}, d.Result)
	require.Equal(t, d.Attempts[0].FinishedAt, d.DeliveredAt)
	require.True(t, d.NextAttemptAt.IsZero())
}

func TestFireOnTheWire(t *testing.T) {
	tn := begin(t)
	endpoint, d, h, createdAt := firstWebhook(tn, "fire")
	require.Equal(t, fmt.Sprintf(`{"event":{"id":%[1]q,"type":"order.paid","createdAt":%q},"data":{"total":120},"_meta":{"executionId":%[1]q,"flowId":%[3]q,"attempt":"1"}}`,
		d.ID, createdAt, endpoint.ID), h.body)
	require.Equal(t, "v1="+hexHMAC(endpoint.Secret, h.Header.Get("X-Fire-Timestamp")+"."+h.body), h.Header.Get("X-Fire-Signature"))
	require.Empty(t, h.Header.Get("X-Fire-Signature-Next"))
}

func TestStandardPassesTheReferenceVerifier(t *testing.T) {
	tn := begin(t)
	endpoint, d, h, createdAt := firstWebhook(tn, "standard")
	require.Equal(t, fmt.Sprintf(`{"type":"order.paid","timestamp":%q,"data":{"total":120}}`, createdAt), h.body)
	require.Equal(t, d.ID, h.Header.Get("webhook-id"))
	reference := must(standardwebhooks.NewWebhook(endpoint.Secret))(t)
	require.NoError(t, reference.Verify([]byte(h.body), h.Header))
	require.Error(t, reference.Verify([]byte(h.body+" "), h.Header))

	tn.call("POST", "/webhooks/endpoints", `{"url":"http://127.0.0.1:1","profile":"standard","secret":"a-secret-of-another-shape"}`).refuses(400, "secret")
}

func TestSvixOnTheWire(t *testing.T) {
	tn := begin(t)
	endpoint, d, h, _ := firstWebhook(tn, "svix")
	require.Equal(t, `{"total":120}`, h.body)
	require.Equal(t, d.EventID, h.Header.Get("svix-id"))
	require.Empty(t, h.Header.Get("webhook-id"))
	tn.call("PATCH", "/webhooks/endpoints/"+endpoint.ID, `{"headers":{"Svix-Id":"a"}}`).refuses(400, "Svix-Id")
}

func TestDeliveriesThatFailTogetherPartUnderTheProfilesOwnWaits(t *testing.T) {
	for settings, parts := range map[string]bool{`"retryDelaysMs":null`: true, `"retryDelaysMs":[5000]`: false} {
		t.Run(settings, func(t *testing.T) {
			tn := begin(t)
			tn.endpoint(failingSink(t, 500).URL, profile("standard"), settings)
			tn.flood(20)
			var waits []time.Duration
			for _, id := range idsOf(tn.log(wire.DeliveryQuery{})) {
				if d := tn.attempted(id, 1); d.Attempt == 1 {
					waits = append(waits, d.NextAttemptAt.Std().Sub(d.DeliveredAt.Std()))
				}
			}
			require.Equal(t, parts, slices.Max(waits)-slices.Min(waits) > 100*time.Millisecond, waits)
		})
	}
}

// verifiesPublicly is worked out here, so that the sender is not checked against itself.
func verifiesPublicly(t *testing.T, h hit, brand, publicKey string) bool {
	key := must(base64.StdEncoding.DecodeString(strings.TrimPrefix(publicKey, "whpk_")))(t)
	message := h.Header.Get(brand+"-id") + "." + h.Header.Get(brand+"-timestamp") + "." + h.body
	return slices.ContainsFunc(strings.Fields(h.Header.Get(brand+"-signature")), func(signature string) bool {
		decoded, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(signature, "v1a,"))
		return ed25519.Verify(key, []byte(message), decoded)
	})
}

func TestEd25519(t *testing.T) {
	for name, brand := range map[string]string{"standard": "webhook", "svix": "svix"} {
		t.Run(name, func(t *testing.T) {
			tn, s := begin(t), newSink(t)
			next := func() hit {
				tn.ends(tn.send(), wire.Succeeded)
				return s.got()[len(s.got())-1]
			}
			endpoint := tn.endpoint(s.URL, profile(name), `"signing":"ed25519"`)
			first, path := *endpoint.PublicKey, "/webhooks/endpoints/"+endpoint.ID
			require.Empty(t, endpoint.Secret)
			require.Regexp(t, `^v1a,\S+$`, next().Header.Get(brand+"-signature"))
			require.NoError(t, verifies(next(), first))

			seed := []byte("the seed of a key of the owner's")
			imported := "whsk_" + base64.StdEncoding.EncodeToString(ed25519.NewKeyFromSeed(seed))
			second := "whpk_" + base64.StdEncoding.EncodeToString(ed25519.NewKeyFromSeed(seed)[32:])
			require.JSONEq(t, `{"publicKey":"`+second+`"}`, tn.call("POST", path+"/rotate-secret", `{"secret":"`+imported+`"}`).is(200).body)
			require.True(t, verifiesPublicly(t, next(), brand, first) && verifiesPublicly(t, next(), brand, second))
			require.NoError(t, tn.EndOverlap(t.Context(), endpoint.ID))
			require.False(t, verifiesPublicly(t, next(), brand, first))
			require.NotContains(t, tn.call("PATCH", path, tn.call("GET", path, "").body).is(200).body, "whsk_")

			tn.call("PATCH", path, `{"profile":"fire"}`).refuses(400, "signing")
			tn.call("PATCH", path, `{"secret":"`+second+`"}`).refuses(400, "private key")
			shared := tn.patch(endpoint.ID, `"signing":"hmac"`)
			require.Nil(t, shared.PublicKey)
			require.NoError(t, verifies(next(), shared.Secret))
			require.True(t, verifiesPublicly(t, next(), brand, second), "the receiver has a day to change")
			require.Equal(t, second, *tn.patch(endpoint.ID, `"signing":"ed25519"`).PublicKey, "to go back is to undo")
			require.Empty(t, tn.patch(endpoint.ID, `"signing":"hmac"`).Secret)
			require.NoError(t, verifies(next(), shared.Secret))
			tn.call("POST", "/webhooks/endpoints", `{"url":"`+s.URL+`","secret":"`+imported+`"}`).refuses(400, "signing")
		})
	}
}

// The waits are read from the log and skipped with retry, so the test need not sit them out.
func TestDefaultPolicies(t *testing.T) {
	const s, m, h = time.Second, time.Minute, time.Hour
	for name, policy := range map[string]struct {
		timeoutMs int
		waits     []time.Duration
	}{
		"mailingcore": {10_000, []time.Duration{10 * s, 20 * s, 40 * s, 80 * s}},
		"fire":        {30_000, nil},
		"standard":    {15_000, []time.Duration{5 * s, 5 * m, 30 * m, 2 * h, 5 * h, 10 * h, 14 * h, 20 * h, 24 * h}},
		"svix":        {15_000, []time.Duration{5 * s, 5 * m, 30 * m, 2 * h, 5 * h, 10 * h, 10 * h}},
	} {
		t.Run(name, func(t *testing.T) {
			tn, sink := begin(t), failingSink(t, 500)
			require.Equal(t, policy.timeoutMs, *tn.endpoint(sink.URL, profile(name)).TimeoutMs)
			id := tn.send()
			for i, wait := range policy.waits {
				d := tn.attempted(id, i+1)
				require.Equal(t, wire.Retrying, d.Status)
				jitter := map[string]time.Duration{"standard": wait / 10, "svix": wait / 10}[name]
				require.WithinRange(t, d.NextAttemptAt.Std(), d.DeliveredAt.Std().Add(wait), d.DeliveredAt.Std().Add(wait+jitter+time.Millisecond))
				tn.call("POST", "/webhooks/deliveries/"+id+"/retry", "").is(202)
			}
			d := tn.ends(id, wire.DeadLetter)
			require.Len(t, d.Attempts, len(policy.waits)+1)
			require.Len(t, sink.got(), len(policy.waits)+1)
			require.Equal(t, wire.HTTPStatus, *d.ErrorCode)
		})
	}
}

func TestAlways500IsFiveRequestsOfOneBodyEachSignedAfresh(t *testing.T) {
	tn, s := begin(t), failingSink(t, 500)
	endpoint := tn.endpoint(s.URL, `"retryDelaysMs":[1000,1000,1000,1000]`)
	id := tn.send()
	tn.ends(id, wire.DeadLetter)
	hits := s.got()
	require.Len(t, hits, 5)
	for i, h := range hits[1:] {
		require.Equal(t, hits[0].body, h.body)
		require.Equal(t, id, h.deliveryID())
		require.Greater(t, signedAt(t, h), signedAt(t, hits[i]))
		require.GreaterOrEqual(t, h.at.Sub(hits[i].at), time.Second)
		require.NoError(t, verifies(h, endpoint.Secret))
	}
}

func TestFireRetryShorthand(t *testing.T) {
	tn, s := begin(t), failingSink(t, 500)
	for settings, want := range map[string][]int64{
		`"retryOnFailure":false`:                {},
		`"retryOnFailure":false,"retryCount":3`: {},
		`"retryOnFailure":true,"retryCount":0`:  {},
		`"retryOnFailure":true`:                 {1000, 2000},
		`"retryOnFailure":true,"retryCount":5`:  {1000, 2000, 4000, 8000, 8000},
	} {
		require.Equal(t, want, tn.endpoint(s.URL, profile("fire"), `"events":["none"]`, settings).RetryDelaysMs, settings)
	}
	tn.endpoint(s.URL, profile("fire"), `"retryOnFailure":true`)
	id := tn.send()
	tn.ends(id, wire.DeadLetter)
	hits := s.got()
	require.Len(t, hits, 3)
	require.Equal(t, hits[0].body, hits[2].body)
	require.GreaterOrEqual(t, hits[1].at.Sub(hits[0].at), time.Second)
	require.GreaterOrEqual(t, hits[2].at.Sub(hits[1].at), 2*time.Second)

	tn.call("POST", "/webhooks/deliveries/"+id+"/retry", "").refuses(409, "replay")
	replay := must(tn.Replay(t.Context(), id))(t)
	again := s.await(4)[3]
	require.Equal(t, replay.ID, again.field("event.id").Str)
	require.Equal(t, `"2"`, again.field("_meta.attempt").Raw)
}

func TestRotation(t *testing.T) {
	for _, name := range profiles {
		t.Run(name, func(t *testing.T) {
			tn, s := begin(t), newSink(t)
			endpoint := tn.endpoint(s.URL, profile(name))
			next := func() hit {
				tn.ends(tn.send(), wire.Succeeded)
				return s.got()[len(s.got())-1]
			}
			old, fresh := endpoint.Secret, must(tn.RotateSecret(t.Context(), endpoint.ID, wire.Rotation{}))(t).Secret
			require.WithinDuration(t, time.Now().Add(24*time.Hour), tn.state(endpoint.ID).PreviousSecretExpiresAt.Std(), time.Minute)
			h := next()
			require.NoError(t, verifies(h, old))
			require.NoError(t, verifies(h, fresh))
			checkBothSignatures(t, name, h, old, fresh)

			require.NoError(t, tn.EndOverlap(t.Context(), endpoint.ID))
			require.ErrorIs(t, verifies(next(), old), receiver.ErrSignature)

			own := "whsec_" + strings.Repeat("A", 32)
			must(tn.RotateSecret(t.Context(), endpoint.ID, wire.Rotation{Secret: own, OverlapSeconds: new(0)}))(t)
			h = next()
			require.NoError(t, verifies(h, own))
			require.ErrorIs(t, verifies(h, fresh), receiver.ErrSignature)
		})
	}
}

func checkBothSignatures(t *testing.T, name string, h hit, old, fresh string) {
	t.Helper()
	switch name {
	case "mailingcore":
		at := signedAt(t, h)
		require.Equal(t, "t="+at+",v1="+hexHMAC(fresh, at+"."+h.body)+",v1="+hexHMAC(old, at+"."+h.body), h.Header.Get("X-MailingCore-Signature"))
	case "fire":
		message := h.Header.Get("X-Fire-Timestamp") + "." + h.body
		require.Equal(t, "v1="+hexHMAC(old, message), h.Header.Get("X-Fire-Signature"))
		require.Equal(t, "v1="+hexHMAC(fresh, message), h.Header.Get("X-Fire-Signature-Next"))
	case "standard":
		require.Len(t, strings.Split(h.Header.Get("webhook-signature"), " "), 2)
		for _, secret := range []string{old, fresh} {
			require.NoError(t, must(standardwebhooks.NewWebhook(secret))(t).Verify([]byte(h.body), h.Header))
		}
	}
}

func TestRetryAfter(t *testing.T) {
	for _, c := range []struct {
		profile string
		status  int
		header  string
		want    time.Duration
	}{
		{"mailingcore", 429, "300", 5 * time.Minute},
		{"mailingcore", 429, "120.5", 120500 * time.Millisecond},
		{"mailingcore", 429, "NaN", time.Minute},
		{"standard", 503, "300", 5 * time.Minute},
		{"mailingcore", 503, "99999999999999999999", time.Hour},
		{"mailingcore", 429, "Fri, 01 Jan 2100 00:00:00 GMT", time.Hour},
		{"mailingcore", 429, "1", time.Minute},
		{"mailingcore", 429, "soon", time.Minute},
		{"mailingcore", 500, "300", time.Minute},
		{"fire", 429, "300", time.Minute},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			tn := begin(t)
			s := newSink(t, func(w http.ResponseWriter, _ hit) {
				w.Header().Set("Retry-After", c.header)
				w.WriteHeader(c.status)
			})
			tn.endpoint(s.URL, profile(c.profile), `"retryDelaysMs":[60000]`)
			d := tn.attempted(tn.send(), 1)
			require.InDelta(t, c.want, d.NextAttemptAt.Std().Sub(d.DeliveredAt.Std()), float64(time.Millisecond))
		})
	}
}

func TestGoneSwitchesOffOnlyUnderStandardAndSvix(t *testing.T) {
	for _, name := range profiles {
		t.Run(name, func(t *testing.T) {
			tn, s := begin(t), failingSink(t, 410)
			endpoint := tn.endpoint(s.URL, profile(name), `"retryDelaysMs":[0]`)
			d := tn.ends(tn.send(), wire.DeadLetter)
			if endpoint = tn.state(endpoint.ID); name != "standard" && name != "svix" {
				require.Equal(t, 2, d.Attempt)
				require.True(t, *endpoint.IsActive)
				return
			}
			require.Equal(t, 1, d.Attempt)
			require.False(t, *endpoint.IsActive)
			require.Contains(t, *endpoint.DisabledReason, "410")
			require.Nil(t, must(tn.ToggleEndpoint(t.Context(), endpoint.ID))(t).DisabledReason)
		})
	}
}
