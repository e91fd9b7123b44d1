package webhook

import (
	"context"
	"slices"
	"strings"

	"github.com/recapito-dev/recapito/internal/webhook/filter"
)

// Matcher tells which endpoints want one event.
type Matcher struct {
	lowerType string
	isNotice  bool
	erased    bool
	input     filter.Input
}

// NewMatcher prepares to match event against any number of endpoints.
func NewMatcher(event *Event) *Matcher {
	return &Matcher{
		lowerType: strings.ToLower(event.Type), isNotice: IsNotice(event.Type), erased: event.IsErased(),
		input: filter.Input{Type: event.Type, Labels: event.Labels, Data: event.Data},
	}
}

// Subscribed reports whether endpoint's patterns cover the event's type.
func (m *Matcher) Subscribed(endpoint *Endpoint) bool {
	return slices.ContainsFunc(endpoint.Settings.Events, func(pattern string) bool {
		pattern = strings.ToLower(pattern)
		return pattern == m.lowerType || !m.isNotice && matchesPattern(pattern, m.lowerType)
	})
}

// Match is whether an endpoint wants an event.
type Match struct {
	Wanted bool
	// FilterError says why the endpoint's filter cannot be evaluated for this event, now or ever.
	FilterError string
}

// Match fails only if ctx ends first. Then nothing is known, and the event must not be passed by.
func (m *Matcher) Match(ctx context.Context, endpoint *Endpoint) (Match, error) {
	if subscribed := m.Subscribed(endpoint); !subscribed || endpoint.Settings.Filter == nil {
		return Match{Wanted: subscribed}, nil
	}
	passes, err := m.input.Passes(ctx, *endpoint.Settings.Filter)
	if err == nil {
		return Match{Wanted: passes}, nil
	}
	if ctx.Err() != nil {
		return Match{}, context.Cause(ctx)
	}
	return Match{FilterError: Excerpt(err.Error(), 300)}, nil
}

// matchesPattern lets * stand for any text, dots included.
func matchesPattern(pattern, text string) bool {
	prefix, pattern, hasStar := strings.Cut(pattern, "*")
	text, ok := strings.CutPrefix(text, prefix)
	if !hasStar || !ok {
		return ok && text == ""
	}
	for {
		part, rest, more := strings.Cut(pattern, "*")
		if !more {
			return strings.HasSuffix(text, part)
		}
		if _, text, ok = strings.Cut(text, part); !ok {
			return false
		}
		pattern = rest
	}
}
