package webhook

import (
	"fmt"
	"net/http"
)

// Refusal is an error that the caller caused and may read in full.
type Refusal struct {
	Status  int
	Code    string
	Field   string // empty when no single field is at fault
	Problem string
}

func (r *Refusal) Error() string {
	if r.Field == "" {
		return r.Problem
	}
	return r.Field + ": " + r.Problem
}

func refuse(status int, code, field, format string, args ...any) error {
	return &Refusal{Status: status, Code: code, Field: field, Problem: fmt.Sprintf(format, args...)}
}

// Invalid refuses a field's value.
func Invalid(field, format string, args ...any) error {
	return refuse(http.StatusBadRequest, "INVALID", field, format, args...)
}

// Blocked refuses a URL that the guard would not connect to.
func Blocked(field, format string, args ...any) error {
	return refuse(http.StatusBadRequest, "BLOCKED_URL", field, format, args...)
}

// TooLarge refuses a field that is past a size limit.
func TooLarge(field, format string, args ...any) error {
	return refuse(http.StatusRequestEntityTooLarge, "TOO_LARGE", field, format, args...)
}

// Conflict refuses a call that the stored state rules out.
func Conflict(field, format string, args ...any) error {
	return refuse(http.StatusConflict, "CONFLICT", field, format, args...)
}

// NotFound refuses an id that is unknown, or belongs to another tenant.
func NotFound(noun, id string) error {
	return refuse(http.StatusNotFound, "NOT_FOUND", "", "no %s %.130q in this tenant; check the id and X-Tenant-Id", noun, id)
}

// Unauthorized refuses a missing or unknown key.
func Unauthorized(format string, args ...any) error {
	return refuse(http.StatusUnauthorized, "UNAUTHORIZED", "", format, args...)
}

// Forbidden refuses a known key that may not do this.
func Forbidden(format string, args ...any) error {
	return refuse(http.StatusForbidden, "FORBIDDEN", "", format, args...)
}

// ForbiddenField refuses a value that this key may not set.
func ForbiddenField(field, format string, args ...any) error {
	return refuse(http.StatusForbidden, "FORBIDDEN", field, format, args...)
}
