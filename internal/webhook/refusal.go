package webhook

import (
	"errors"
	"fmt"
	"net/http"
)

// Refusal is an error that the caller caused and may read in full.
type Refusal struct {
	Status  int
	Code    string
	Field   string // empty when no single field is at fault
	Problem string
	// Advice follows Problem for operators and programs. A page leaves it out for a customer, who cannot act on it.
	Advice string
}

func (r *Refusal) Error() string {
	if r.Field == "" {
		return r.Problem + r.Advice
	}
	return r.Field + ": " + r.Problem + r.Advice
}

func refuse(status int, code, field, format string, args ...any) error {
	return &Refusal{Status: status, Code: code, Field: field, Problem: fmt.Sprintf(format, args...)}
}

// Invalid refuses a field's value.
func Invalid(field, format string, args ...any) error {
	return refuse(http.StatusBadRequest, "INVALID", field, format, args...)
}

// Blocked refuses a URL that the guard would not connect to.
func Blocked(field, problem, advice string) error {
	return &Refusal{Status: http.StatusBadRequest, Code: "BLOCKED_URL", Field: field, Problem: problem, Advice: advice}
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
	return &Refusal{Status: http.StatusNotFound, Code: "NOT_FOUND", Problem: fmt.Sprintf("no %s %.130q in this tenant; check the id", noun, id), Advice: " and X-Tenant-Id"}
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

// InBatch says which event of a batch a field's refusal is of.
func InBatch(index int, err error) error {
	if refusal, ok := errors.AsType[*Refusal](err); ok && refusal.Field != "" {
		refusal.Field = fmt.Sprintf("events[%d].%s", index, refusal.Field)
	}
	return err
}

// Refusals returns each refusal that err has joined, in order. It returns none if any part of err is something else.
func Refusals(err error) (refusals []*Refusal) {
	joined, ok := errors.AsType[interface {
		error
		Unwrap() []error
	}](err)
	if !ok {
		if refusal, ok := errors.AsType[*Refusal](err); ok {
			return []*Refusal{refusal}
		}
		return nil
	}
	for _, part := range joined.Unwrap() {
		more := Refusals(part)
		if more == nil {
			return nil
		}
		refusals = append(refusals, more...)
	}
	return refusals
}
