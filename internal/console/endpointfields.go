package console

import (
	"slices"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

func onlyHTTP(fields []*field) []*field {
	for _, f := range fields {
		f.OnlyHTTP = true
	}
	return fields
}

// endpointFields has in its first section all that a new endpoint needs.
func (v *visit) endpointFields(isNew bool) *form {
	placeholderHelp := " It may hold {{secret.NAME}}."
	if v.InPortal {
		placeholderHelp = ""
	}
	f := &form{Sections: []section{
		{"Destination", "Where the webhooks go, and which events it wants.", []*field{
			{Name: "url", Label: "URL", Kind: textKind, Placeholder: "https://example.com/hooks", OnlyHTTP: true, Help: "Each event is sent here." + placeholderHelp},
			{Name: "events", Label: "Events", Kind: eventsKind},
		}},
		{"General", "", []*field{
			{Name: "description", Label: "Description", Kind: proseKind},
			{Name: "filter", Label: "Filter", Kind: codeKind, Help: `A CEL expression, such as labels.store == "north" && data.total > 100`},
			{Name: "isActive", Label: "Switched on", Kind: flagKind},
			{Name: "kind", Label: "Kind", Kind: choiceKind, Choices: choices(wire.KindHTTP, wire.KindPoll), Help: "A receiver that cannot take inbound calls polls for its webhooks."},
			{Name: "id", Label: "Id", Kind: textKind, Placeholder: "Generated"},
			{Name: "secret", Label: "Signing secret", Kind: textKind, Placeholder: "Generated"},
		}},
		{"Format", "How each request looks and is signed.", []*field{
			{Name: "profile", Label: "Profile", Kind: choiceKind, Choices: choices(webhook.ProfileNames()...)},
			{Name: "signing", Label: "Signing", Kind: choiceKind, Choices: choices(wire.SigningHMAC, wire.SigningEd25519), Help: "With ed25519 the receiver holds only a public key. It needs the profile standard or svix."},
			{Name: "method", Label: "Method", Kind: choiceKind, OnlyHTTP: true, Choices: choices("POST", "PUT", "PATCH")},
			{Name: "headers", Label: "Extra headers", Kind: pairsKind, Help: "One Name: value on each line." + placeholderHelp},
			{Name: "bodyTemplate", Label: "Body template", Kind: jsonKind, Help: `JSON that replaces the envelope, such as {"text": "Paid: {{data.total}}"}`},
		}},
		{"Authentication", "How each request proves who sent it. A masked value stays as it is.", onlyHTTP([]*field{
			{Name: "auth.type", Label: "Type", Kind: choiceKind, Choices: choices(wire.AuthNone, wire.AuthBearer, wire.AuthAPIKey, wire.AuthBasic, wire.AuthOAuth2)},
			{Name: "auth.token", Label: "Token", Kind: textKind, AuthType: wire.AuthBearer},
			{Name: "auth.header", Label: "Header", Kind: textKind, AuthType: wire.AuthAPIKey, Placeholder: "X-Api-Key"},
			{Name: "auth.value", Label: "Value", Kind: textKind, AuthType: wire.AuthAPIKey},
			{Name: "auth.username", Label: "User name", Kind: textKind, AuthType: wire.AuthBasic},
			{Name: "auth.password", Label: "Password", Kind: passwordKind, AuthType: wire.AuthBasic},
			{Name: "auth.tokenUrl", Label: "Token URL", Kind: textKind, AuthType: wire.AuthOAuth2},
			{Name: "auth.clientId", Label: "Client id", Kind: textKind, AuthType: wire.AuthOAuth2},
			{Name: "auth.clientSecret", Label: "Client secret", Kind: passwordKind, AuthType: wire.AuthOAuth2},
			{Name: "auth.clientAuth", Label: "Send the secret as", Kind: choiceKind, AuthType: wire.AuthOAuth2, Placeholder: "basic, and post if that is refused",
				Choices: choices("", wire.ClientAuthBasic, wire.ClientAuthBasicUnescaped, wire.ClientAuthPost)},
			{Name: "auth.scope", Label: "Scope", Kind: textKind, AuthType: wire.AuthOAuth2},
			{Name: "auth.params", Label: "Extra parameters", Kind: pairsKind, AuthType: wire.AuthOAuth2, Help: "One name: value on each line."},
		})},
		{"TLS", "For a receiver with a private authority, or one that asks for a certificate. Paste each PEM file's text.", onlyHTTP([]*field{
			{Name: "tls.ca", Label: "Authority", Kind: pemKind, Help: "Trusted besides the public ones."},
			{Name: "tls.clientCert", Label: "Client certificate", Kind: pemKind, Help: "With any intermediate certificates after it."},
			{Name: "tls.clientKey", Label: "Client key", Kind: pemKind, Help: "It is never shown again."},
		})},
		{"Retries", "Left empty, these follow the profile.", []*field{
			{Name: "timeoutMs", Label: "Timeout (ms)", Kind: wholeKind, Placeholder: "The profile's"},
			{Name: "retryDelaysMs", Label: "Waits between attempts (ms)", Kind: numbersKind, Placeholder: "The profile's", Help: "Such as 1000, 5000, 30000; or " + noNumbers + " for one attempt."},
			{Name: "successStatuses", Label: "Statuses that succeed besides 2xx", Kind: numbersKind, OnlyHTTP: true, Help: "Such as 302. Redirects are still not followed."},
			{Name: "retryAuthFailures", Label: "Also retry when a secret is missing or the token server refuses", Kind: flagKind},
			{Name: "autoRecover", Label: "When an outage ends, send again what it held back", Kind: flagKind},
			{Name: "circuitBreaker.failures", Label: "Open the circuit after this many failures in a row", Kind: wholeKind, Placeholder: "Never", OnlyHTTP: true},
			{Name: "circuitBreaker.probeEveryMs", Label: "While it is open, probe every (ms)", Kind: wholeKind, OnlyHTTP: true},
		}},
		{"Pace", "Over all workers. Waiting spends no attempt.", []*field{
			{Name: "maxConcurrency", Label: "Attempts in flight", Kind: wholeKind, Placeholder: "100, or 10000 when polled"},
			{Name: "rateLimit", Label: "Attempts a second", Kind: numberKind, Placeholder: "No limit", OnlyHTTP: true},
			{Name: "ordered", Label: "One at a time for each ordering key", Kind: flagKind},
		}},
	}}
	if general := &f.Sections[1]; !isNew {
		general.Fields = slices.DeleteFunc(general.Fields, func(f *field) bool { return f.Name == "kind" || f.Name == "id" || f.Name == "secret" })
	}
	return f
}
