package cli

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

func successRate(e wire.Endpoint) string {
	if e.SuccessRate == nil {
		return "-"
	}
	return fmt.Sprintf("%.0f%%", 100**e.SuccessRate)
}

func describeEndpoint(e wire.Endpoint) [][]string {
	destination := e.Method + " " + e.URL
	if e.Kind == wire.KindPoll {
		destination = "none; poll it: recapito listen --poll " + e.ID
	}
	rows := [][]string{
		{"ID", e.ID}, {"URL", destination}, {"State", strings.TrimSpace(string(e.State) + "  " + webhook.ValueOr(e.DisabledReason, ""))},
		{"Events", strings.Join(e.Events, ", ")}, {"Filter", orDash(e.Filter)}, {"Profile", e.Profile}, {"Auth", e.Auth.Type},
		{"Timeout (ms)", orDash(e.TimeoutMs)}, {"Waits (ms)", fmt.Sprint(e.RetryDelaysMs)},
		{"At once", orDash(e.MaxConcurrency)}, {"Rate limit", orDash(e.RateLimit)}, {"Ordered", orDash(e.Ordered)},
		{"Backlog", strconv.Itoa(e.Backlog)}, {"Success rate", successRate(e)}, {"Last success", localTime(e.LastSuccessAt)},
	}
	if webhook.ValueOr(e.AutoRecover, false) {
		rows = append(rows, []string{"After an outage", "recovers by itself"})
	}
	if *e.Description != "" {
		rows = append(rows, []string{"Description", *e.Description})
	}
	if len(e.Headers) > 0 {
		rows = append(rows, []string{"Headers", strings.Join(slices.Sorted(maps.Keys(e.Headers)), ", ")})
	}
	if template := string(e.BodyTemplate); template != "null" {
		rows = append(rows, []string{"Body template", template})
	}
	if b := e.CircuitBreaker; b != nil {
		rows = append(rows, []string{"Circuit", fmt.Sprintf("opens after %d failures; probes every %d ms", b.Failures, b.ProbeEveryMs)})
	}
	if e.LastFilterError != nil {
		rows = append(rows, []string{"Filter errors", fmt.Sprintf("%d; the last: %s", e.FilterErrors, *e.LastFilterError)})
	}
	if e.SuccessStatuses != nil {
		rows = append(rows, []string{"Also succeeds on", fmt.Sprint(e.SuccessStatuses)})
	}
	if e.TLS != nil && e.TLS.CA != "" {
		rows = append(rows, []string{"Authority expires", localTime(e.TLS.CAExpiresAt)})
	}
	if e.TLS != nil && e.TLS.ClientCert != "" {
		rows = append(rows, []string{"Client certificate expires", localTime(e.TLS.ClientCertExpiresAt)})
	}
	for _, warning := range e.Warnings {
		rows = append(rows, []string{"Warning", warning})
	}
	return append(rows, describeKey(e.Secret, webhook.ValueOr(e.PublicKey, ""))...)
}

func describeKey(secret, publicKey string) [][]string {
	switch {
	case secret != "":
		return [][]string{{"Secret (shown only now)", secret}}
	case publicKey != "":
		return [][]string{{"Public key", publicKey}}
	}
	return nil
}

func describeChange(c wire.Change) []string {
	var fields []string
	for _, f := range c.Fields {
		if c.Action == "edited" {
			fields = append(fields, fmt.Sprintf("%s: %.60s -> %.60s", f.Field, f.From, f.To))
		}
	}
	return []string{localTime(c.At), strings.TrimSpace(c.KeyName + " " + webhook.ValueOr(c.KeyID, "")), c.Action, strings.Join(fields, "; ")}
}
