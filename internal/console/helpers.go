package console

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"fmt"
	"html/template"
	"net/url"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/recapito-dev/recapito/internal/service"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

var waitReasons = map[wire.Wait]string{
	wire.WaitConcurrency: "The endpoint has as many attempts in flight as it may.",
	wire.WaitRateLimit:   "The endpoint is at its rate limit, or is being tried slowly because it cannot be reached.",
	wire.WaitOrdering:    "An earlier delivery with the same ordering key has not finished.",
	wire.WaitCircuit:     "The endpoint's circuit is open. Deliveries go again when a probe succeeds.",
	wire.WaitThrottled:   "The receiver has asked for fewer requests, so the endpoint is held or is being sent to slowly.",
	wire.WaitPaused:      "All delivery is paused.",
	wire.WaitPoll:        "No poller has asked for it yet.",
	wire.WaitEndpointOff: "The endpoint is switched off.",
}

var skipReasons = map[wire.SkipReason]string{
	wire.SkipType:        "It did not ask for this type.",
	wire.SkipEndpointOff: "It was switched off.",
	wire.SkipFilter:      "Its filter turned the event away.",
	wire.SkipFilterError: "Its filter could not be evaluated for this event.",
}

var helpers = template.FuncMap{
	"number":     func(n int) string { return humanize.Comma(int64(n)) },
	"capped":     capped,
	"percent":    func(share *float64) string { return humanize.FtoaWithDigits(100**share, 1) + "%" },
	"millis":     millis,
	"ms":         func(n *int) string { return millis(int64(*n)) },
	"clock":      func(t wire.Time) string { return t.Std().UTC().Format("2 Jan 2006 15:04:05 UTC") },
	"ago":        func(t wire.Time) string { return humanize.Time(t.Std()) },
	"words":      func(code any) string { return sentence(strings.ReplaceAll(fmt.Sprint(code), "_", " ")) },
	"why":        func(wait *wire.Wait) string { return waitReasons[*wait] },
	"isSet":      func(flag *bool) bool { return *flag },
	"text":       func(text *string) string { return webhook.ValueOr(text, "") },
	"whySkipped": func(reason wire.SkipReason) string { return skipReasons[reason] },
	"seen":       stateOf,
	"resolution": func(d wire.Delivery) wire.Resolution { return webhook.ValueOr(d.Resolution, "") },
	"nameOf":     nameOf,
	"shellWord":  shellWord,
	"failingCap": func() int { return service.FailingCap },
	"states":     func() []wire.State { return wire.States },
	"pretty":     prettyJSON,
	"next":       func(n int) int { return n + 1 },
	"retries":    retriesDeadLetters,
	"waiting":    func(wait *wire.Wait) string { return strings.ReplaceAll(string(*wait), "_", " ") },
	"expiring":   webhook.ExpiringCertificate,
	"lower":      strings.ToLower,
	"sentence":   sentence,
	"statuses":   func() []wire.Status { return wire.Statuses },
	"errorCodes": func() []wire.ErrorCode { return wire.ErrorCodes },
}

// nameOf is what a person would call an endpoint. A generated id tells them less than its host does.
func nameOf(e wire.Endpoint) string {
	name := e.ID
	if target, err := url.Parse(e.URL); err == nil && strings.HasPrefix(e.ID, "ep_") {
		name = cmp.Or(target.Host, name)
	}
	return cmp.Or(webhook.ValueOr(e.Description, ""), name)
}

func retriesDeadLetters(profileName string) bool {
	profile, err := webhook.ProfileNamed(profileName)
	return err == nil && profile.RetriesDeadLetters
}

func sentence(text string) string {
	if text == "" || text[0] >= utf8.RuneSelf {
		return text
	}
	return strings.ToUpper(text[:1]) + text[1:]
}

func capped(n int) string {
	if n >= service.GlanceCap {
		return humanize.Comma(service.GlanceCap) + "+"
	}
	return humanize.Comma(int64(n))
}

func millis(ms int64) string {
	for _, unit := range []struct {
		length time.Duration
		name   string
	}{{time.Hour, " h"}, {time.Minute, " min"}, {time.Second, " s"}} {
		if ms >= unit.length.Milliseconds() {
			return humanize.FtoaWithDigits(float64(ms)/float64(unit.length.Milliseconds()), 1) + unit.name
		}
	}
	return fmt.Sprint(ms, " ms")
}

// shellWord quotes text for a command that is pasted into a shell, if it needs that.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return shellQuoted(text)
}

func shellQuoted(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

var plainWord = regexp.MustCompile(`^[\w.:@-]+$`)

// prettyJSON changes only the spacing. A large value is left as it is: indenting deep nesting multiplies it.
func prettyJSON(raw []byte) string {
	const largest = 128 << 10
	value := jsontext.Value(bytes.Clone(raw))
	if len(raw) > largest || value.Indent(jsontext.WithIndent("  ")) != nil {
		return string(raw)
	}
	return string(value)
}
