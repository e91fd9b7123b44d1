package webhook

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// AllTenants stands in place of a tenant when the admin means every tenant.
const AllTenants = "*"

const (
	maxNameBytes = 255
	maxIDBytes   = 128
)

// CheckText accepts one line of text, possibly empty, of at most limit bytes.
func CheckText(field, text string, limit int) error {
	switch {
	case len(text) > limit:
		return Invalid(field, "is %d bytes long; shorten it to %d", len(text), limit)
	case !utf8.ValidString(text):
		return Invalid(field, "is not valid UTF-8; encode it as UTF-8")
	case strings.ContainsFunc(text, breaksLine):
		return Invalid(field, "holds a line break, NUL or other control character; remove it")
	}
	return nil
}

// onOneLine lets CheckText take text of several lines.
var onOneLine = strings.NewReplacer("\r", " ", "\n", " ", "\t", " ").Replace

func breaksLine(r rune) bool { return unicode.IsControl(r) || r == '\u2028' || r == '\u2029' }

// CheckName accepts text that is compared or sent in a header, where an unseen character would
// make two names look alike and differ.
func CheckName(field, name string) error {
	if name == "" {
		return Invalid(field, "is required")
	}
	if err := CheckText(field, name, maxNameBytes); err != nil {
		return err
	}
	if strings.TrimSpace(name) != name || strings.ContainsAny(name, "\ufeff\u200b") {
		return Invalid(field, "has a space at one end, or an invisible character; remove it")
	}
	return nil
}

// CheckTenant accepts the name of one tenant.
func CheckTenant(field, tenant string) error {
	if tenant == AllTenants {
		return Invalid(field, "* does not work here; name one tenant")
	}
	return CheckName(field, tenant)
}

// CheckSameTenant refuses a body that names another tenant than the call's. It may name none.
func CheckSameTenant(field string, named *string, tenant string) error {
	if named != nil && *named != tenant {
		return Invalid(field, "is %.60q, but the call is for the tenant %.60q, which its key or X-Tenant-Id names; make them agree", *named, tenant)
	}
	return nil
}

var pathSafeID = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.:@=+~|-]*$`)

// CheckID accepts an id that the caller chose, which must fit in a URL's path.
func CheckID(field, id string) error {
	if len(id) > maxIDBytes || !pathSafeID.MatchString(id) {
		return Invalid(field, "must be 1 to 128 letters, digits or _ . : @ = + ~ | -, and start with a letter, digit or _")
	}
	return nil
}

// Choose returns the choice that value spells, in any letter case.
func Choose[T ~string](field string, value T, choices ...T) (T, error) {
	for _, choice := range choices {
		if strings.EqualFold(string(choice), strings.TrimSpace(string(value))) {
			return choice, nil
		}
	}
	return "", Invalid(field, "%.40q is not one of %s", value, strings.Trim(fmt.Sprint(choices), "[]"))
}

// CheckRange accepts a number within both bounds, or none.
func CheckRange[T int | int64 | float64](field string, value *T, least, most T) error {
	if value != nil && (*value < least || *value > most) {
		digits := func(n T) string { return strconv.FormatFloat(float64(n), 'f', -1, 64) }
		return Invalid(field, "is %.30s; it must be from %s to %s", digits(*value), digits(least), digits(most))
	}
	return nil
}

// checkRequiredRange is CheckRange for a number that is zero when it is left out.
func checkRequiredRange(field string, value, least, most int) error {
	if value == 0 {
		return Invalid(field, "is required, from %d to %d", least, most)
	}
	return CheckRange(field, &value, least, most)
}

// Excerpt turns anything that a stranger sent into at most limit bytes of valid text without NUL,
// which PostgreSQL and asynq both refuse.
func Excerpt(raw string, limit int) string {
	text := strings.ReplaceAll(strings.ToValidUTF8(raw, "\ufffd"), "\x00", "\ufffd")
	if len(text) > limit {
		return strings.ToValidUTF8(text[:limit], "")
	}
	return text
}

// OrNil returns nil for a zero value, which the API shows as null.
func OrNil[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

// ValueOr returns what pointer points to, or fallback when it is nil.
func ValueOr[T any](pointer *T, fallback T) T {
	if pointer == nil {
		return fallback
	}
	return *pointer
}
