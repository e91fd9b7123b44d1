package console

import (
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// kind is how a field is shown, and how its text becomes JSON.
type kind string

const (
	textKind    kind = "text"
	numberKind  kind = "number"
	flagKind    kind = "flag"
	choiceKind  kind = "choice"
	listKind    kind = "list"    // texts, parted by commas
	numbersKind kind = "numbers" // numbers, parted by commas
	pairsKind   kind = "pairs"   // a line for each name: value
	codeKind    kind = "code"
	jsonKind    kind = "json"
)

// field is one setting of an endpoint. Its Name is its path in the API.
type field struct {
	Name, Label string
	Kind        kind
	Help        string
	Placeholder string
	Choices     []string
	AuthType    string // it shows only for this type
	OnlyNew     bool

	Value, Problem string
}

type section struct {
	Title, About string
	Fields       []field
}

const oneAttempt = "none"

func endpointSections() []section {
	return []section{
		{"Destination", "Where the webhooks go, and which events it wants.", []field{
			{Name: "url", Label: "URL", Kind: textKind, Placeholder: "https://example.com/hooks"},
			{Name: "description", Label: "Description", Kind: codeKind},
			{Name: "events", Label: "Events", Kind: listKind, Placeholder: "*", Help: "Types or patterns, parted by commas: order.*, invoice.paid"},
			{Name: "filter", Label: "Filter", Kind: codeKind, Help: `A CEL expression, such as labels.store == "north" && data.total > 100`},
			{Name: "isActive", Label: "Switched on", Kind: flagKind},
			{Name: "id", Label: "Id", Kind: textKind, Placeholder: "Generated", OnlyNew: true},
			{Name: "secret", Label: "Signing secret", Kind: textKind, Placeholder: "Generated", OnlyNew: true},
		}},
		{"Format", "How each request looks and is signed.", []field{
			{Name: "profile", Label: "Profile", Kind: choiceKind, Choices: webhook.ProfileNames()},
			{Name: "method", Label: "Method", Kind: choiceKind, Choices: []string{"POST", "PUT", "PATCH"}},
			{Name: "headers", Label: "Extra headers", Kind: pairsKind, Help: "One Name: value on each line. Values may hold {{secret.NAME}}."},
			{Name: "bodyTemplate", Label: "Body template", Kind: jsonKind, Help: `JSON that replaces the envelope, such as {"text": "Paid: {{data.total}}"}`},
		}},
		{"Authentication", "How Recapito proves itself. A masked value stays as it is.", []field{
			{Name: "auth.type", Label: "Type", Kind: choiceKind, Choices: []string{wire.AuthNone, wire.AuthBearer, wire.AuthAPIKey, wire.AuthBasic, wire.AuthOAuth2}},
			{Name: "auth.token", Label: "Token", Kind: textKind, AuthType: wire.AuthBearer},
			{Name: "auth.header", Label: "Header", Kind: textKind, AuthType: wire.AuthAPIKey, Placeholder: "X-Api-Key"},
			{Name: "auth.value", Label: "Value", Kind: textKind, AuthType: wire.AuthAPIKey},
			{Name: "auth.username", Label: "User name", Kind: textKind, AuthType: wire.AuthBasic},
			{Name: "auth.password", Label: "Password", Kind: textKind, AuthType: wire.AuthBasic},
			{Name: "auth.tokenUrl", Label: "Token URL", Kind: textKind, AuthType: wire.AuthOAuth2},
			{Name: "auth.clientId", Label: "Client id", Kind: textKind, AuthType: wire.AuthOAuth2},
			{Name: "auth.clientSecret", Label: "Client secret", Kind: textKind, AuthType: wire.AuthOAuth2},
			{Name: "auth.scope", Label: "Scope", Kind: textKind, AuthType: wire.AuthOAuth2},
			{Name: "auth.params", Label: "Extra parameters", Kind: pairsKind, AuthType: wire.AuthOAuth2, Help: "One name: value on each line."},
			{Name: "retryAuthFailures", Label: "Also retry when a secret is missing or the token server refuses", Kind: flagKind},
		}},
		{"Retries", "Left empty, these follow the profile.", []field{
			{Name: "timeoutMs", Label: "Timeout (ms)", Kind: numberKind, Placeholder: "The profile's"},
			{Name: "retryDelaysMs", Label: "Waits between attempts (ms)", Kind: numbersKind, Placeholder: "The profile's", Help: "Such as 1000, 5000, 30000; or " + oneAttempt + " for one attempt."},
			{Name: "circuitBreaker.failures", Label: "Open the circuit after this many failures in a row", Kind: numberKind, Placeholder: "Never"},
			{Name: "circuitBreaker.probeEveryMs", Label: "While it is open, probe every (ms)", Kind: numberKind},
		}},
		{"Pace", "Over all workers. Waiting spends no attempt.", []field{
			{Name: "maxConcurrency", Label: "Attempts in flight", Kind: numberKind, Placeholder: "100"},
			{Name: "rateLimit", Label: "Attempts a second", Kind: numberKind, Placeholder: "No limit"},
			{Name: "ordered", Label: "One at a time for each ordering key", Kind: flagKind},
		}},
	}
}
