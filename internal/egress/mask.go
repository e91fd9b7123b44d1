package egress

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// Shorter values are too likely to be part of ordinary text to be masked there.
const minMaskedLength = 4

// mask hides credentials in text, since receivers often echo the request in their answer.
func (p *prepared) mask(text string) string {
	hidden := append([]string{p.endpoint.Secret, p.endpoint.PreviousSecret}, p.credentials.Hidden...)
	slices.SortFunc(hidden, func(a, b string) int { return len(b) - len(a) }) // a short one may be part of a longer
	for _, value := range hidden {
		if len(value) < minMaskedLength || len(value) > len(text) {
			continue
		}
		text = strings.ReplaceAll(text, value, wire.Mask)
		if strings.ContainsAny(text, `\%&`) {
			text = escapedSpellings(value).ReplaceAllLiteralString(text, wire.Mask)
		}
	}
	return text
}

func (p *prepared) message(fail *failure) string {
	return webhook.Excerpt(p.mask(fail.Error()), maxErrorBytes)
}

var spellingCache, _ = lru.New[string, *regexp.Regexp](1024) // fails only for a size below 1

// escapedSpellings matches value with any of its punctuation escaped as JSON, a URL or HTML would have it.
func escapedSpellings(value string) *regexp.Regexp {
	if known, ok := spellingCache.Get(value); ok {
		return known
	}
	var pattern strings.Builder
	for _, r := range value {
		if r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r)) {
			pattern.WriteRune(r)
		} else {
			fmt.Fprintf(&pattern, `(?:\\?%s|(?i:\\u%04x|(?:%%[0-9a-f]{2}){%d})|&#?\w+;|\+)`, regexp.QuoteMeta(string(r)), r, utf8.RuneLen(r))
		}
	}
	compiled := regexp.MustCompile(pattern.String())
	spellingCache.Add(value, compiled)
	return compiled
}
