package webhook

import (
	"cmp"
	"net/url"
	"strconv"
	"strings"

	"github.com/recapito-dev/recapito/wire"
)

const maxURLBytes = 2048

// parseURL never quotes the URL in an error, because it may hold a password.
func parseURL(field, text string) (*url.URL, error) {
	if text == "" {
		return nil, Invalid(field, "is required")
	}
	if err := CheckText(field, text, maxURLBytes); err != nil {
		return nil, err
	}
	if strings.Contains(text, " ") {
		return nil, Invalid(field, "holds a space; write it as %%20")
	}
	target, err := url.Parse(text)
	if err != nil || target.Hostname() == "" || target.Scheme != "https" && target.Scheme != "http" {
		return nil, Invalid(field, "must be a full URL such as https://example.com/hooks, with special characters percent-encoded")
	}
	if port, err := strconv.ParseUint(cmp.Or(target.Port(), "443"), 10, 16); err != nil || port == 0 {
		return nil, Invalid(field, "has a port outside 1 to 65535")
	}
	return target, nil
}

// settleURL checks an endpoint's URL, and moves a user and password in it to Basic auth.
func settleURL(s *wire.EndpointSettings, stored string, namesAuth bool, check URLCheck) error {
	s.URL = strings.Trim(s.URL, " ")
	switch {
	case s.Kind == wire.KindPoll && s.URL != "":
		return errNotForPolls("url")
	case s.Kind == wire.KindPoll, s.URL == stored && stored != "": // a stricter guard must not lock an old endpoint's other settings
		return nil
	}
	s.URL = secretReference.ReplaceAllString(s.URL, "{{secret.$1}}")
	if err := checkURLPlaceholders(s.URL); err != nil {
		return err
	}
	target, err := parseURL("url", s.URL)
	if err != nil {
		return err
	}
	if user := target.User; user != nil {
		if a := s.Auth; namesAuth && a != nil && a.Type != wire.AuthNone && a.Username != wire.Mask {
			return Invalid("url", "holds a user and password, and auth is set too; keep one of them")
		}
		password, _ := user.Password()
		s.Auth = &wire.Auth{Type: wire.AuthBasic, Username: user.Username(), Password: password}
		s.URL = target.Scheme + "://" + target.Host + RequestTarget(s.URL)
	}
	return check("url", target)
}

// checkURLPlaceholders keeps named secrets out of the host, which the guard must see when the URL is saved.
func checkURLPlaceholders(text string) error {
	target := RequestTarget(text)
	sent, _, _ := strings.Cut(target, "#")
	switch {
	case strings.Count(text, "{{") != strings.Count(sent, "{{"):
		return Invalid("url", "may hold {{secret.NAME}} only in its path and query; put a user and password in auth")
	case strings.Contains(secretReference.ReplaceAllString(sent, ""), "{{"):
		return Invalid("url", "holds a placeholder that is not written {{secret.NAME}}; an event's data cannot go in the URL")
	}
	return nil
}

// fillURL percent-encodes each secret, so that it stays one value. In the path, its slashes are kept.
func fillURL(text string, fill func(text string, encode func(string) string) string) string {
	path, query, hasQuery := strings.Cut(text, "?")
	if path = fill(path, func(secret string) string { return strings.ReplaceAll(url.PathEscape(secret), "%2F", "/") }); !hasQuery {
		return path
	}
	return path + "?" + fill(query, url.QueryEscape)
}

// RequestTarget returns what follows the host in a valid URL, as it was typed.
func RequestTarget(validURL string) string {
	_, rest, _ := strings.Cut(validURL, "://")
	if i := strings.IndexAny(rest, "/?#"); i >= 0 {
		return rest[i:]
	}
	return ""
}

func sameOrigin(a, b string) bool {
	origin := func(text string) string {
		target, err := url.Parse(text)
		if err != nil {
			return text
		}
		defaultPort := map[string]string{"http": "80", "https": "443"}[target.Scheme]
		return target.Scheme + " " + strings.ToLower(target.Hostname()) + " " + cmp.Or(target.Port(), defaultPort)
	}
	return origin(a) == origin(b)
}
