package webhook

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"github.com/recapito-dev/recapito/internal/webhook/filter"
	"github.com/recapito-dev/recapito/wire"
)

const (
	maxPatterns    = 200
	maxRetryDelays = 30
	maxRetryDelay  = 30 * 24 * hour
)

var shorthandDelaysMs = []int64{1 * second, 2 * second, 4 * second, 8 * second, 8 * second}

// EndpointPatch is the top-level fields that a request names. Null returns a field to its default.
type EndpointPatch map[string]jsontext.Value

// URLCheck refuses a URL that the guard would not connect to.
type URLCheck func(field string, target *url.URL) error

// NewEndpoint makes an endpoint from the fields of a request.
func NewEndpoint(tenant string, patch EndpointPatch, checkURL URLCheck) (*Endpoint, error) {
	e := &Endpoint{Key: NewID(), Tenant: tenant}
	in, err := e.overlay(patch)
	if err != nil {
		return nil, err
	}
	e.ID = cmp.Or(in.ID, e.Key.Prefixed("ep_"))
	return e, errors.Join(CheckID("id", e.ID), e.Edit(patch, checkURL))
}

// Edit changes the fields that patch names. After an error, e must be thrown away.
func (e *Endpoint) Edit(patch EndpointPatch, checkURL URLCheck) error {
	in, err := e.overlay(patch)
	if err != nil {
		return err
	}
	if in.ID != "" && in.ID != e.ID {
		return Invalid("id", "is %.130q, but this is the endpoint %s, and an id cannot be changed; leave it out", in.ID, e.ID)
	}
	s := &in.EndpointSettings
	_, namesDelays := patch["retryDelaysMs"]
	_, namesAuth := patch["auth"]
	// Every fault is returned, so that a form can mark them all. The API answers with the first.
	err = errors.Join(e.settleKind(s), expandRetryShorthand(&in, namesDelays), settleURL(s, e.Settings.URL, namesAuth, checkURL), settlePolicy(s),
		settleCredentials(s, e.Settings, checkURL), settleTLS(s, e.Settings), checkPolled(s))
	format, formatErr := NewFormat(NewID(), s.Profile, s.BodyTemplate)
	if err = errors.Join(err, formatErr); format == nil {
		return err
	}
	s.Profile = format.Profile.Name
	if e.Format == nil || e.Format.Profile != format.Profile || !bytes.Equal(e.Format.Template, format.Template) {
		e.Format = format
	}
	if err := errors.Join(err, e.settleKey(&in, format.Profile)); err != nil {
		return err
	}
	e.SetActive(ValueOr(s.IsActive, true), "")
	e.Settings = *s
	return nil
}

// overlay lays patch over the masked settings, so that a credential left out is treated like
// one sent back masked.
func (e *Endpoint) overlay(patch EndpointPatch) (in wire.EndpointInput, err error) {
	var tenant *string
	if named := patch["tenantId"]; named != nil && json.Unmarshal(named, &tenant, Verbatim) != nil {
		return in, Invalid("tenantId", "must be a string, in quotes")
	}
	if err := CheckSameTenant("tenantId", tenant, e.Tenant); err != nil {
		return in, err
	}
	current, err := json.Marshal(masked(e.Settings), Verbatim)
	if err != nil {
		return in, err
	}
	fields := EndpointPatch{}
	if err := json.Unmarshal(current, &fields, Verbatim); err != nil {
		return in, err
	}
	maps.Copy(fields, patch)
	for readOnly := range reflect.TypeFor[wire.EndpointState]().Fields() {
		delete(fields, strings.TrimSuffix(readOnly.Tag.Get("json"), ",omitzero"))
	}
	merged, err := json.Marshal(fields, Verbatim, json.Deterministic(true))
	if err != nil {
		return in, err
	}
	return in, Decode(merged, &in)
}

func expandRetryShorthand(in *wire.EndpointInput, namesDelays bool) error {
	switch {
	case in.RetryOnFailure == nil && in.RetryCount != nil:
		return Invalid("retryCount", "works only with retryOnFailure; add that, or use retryDelaysMs")
	case in.RetryOnFailure == nil:
		return nil
	case namesDelays:
		return Invalid("retryOnFailure", "is shorthand for retryDelaysMs; send only one of them")
	}
	if err := CheckRange("retryCount", in.RetryCount, 0, len(shorthandDelaysMs)); err != nil {
		return err
	}
	in.RetryDelaysMs = []int64{}
	if *in.RetryOnFailure {
		in.RetryDelaysMs = shorthandDelaysMs[:ValueOr(in.RetryCount, 2)]
	}
	return nil
}

// settlePolicy checks and tidies the settings that hold no credentials.
func settlePolicy(s *wire.EndpointSettings) error {
	var methodErr, filterErr, breakerErr error
	s.Method, methodErr = Choose("method", cmp.Or(s.Method, http.MethodPost), http.MethodPost, http.MethodPut, http.MethodPatch)
	s.BodyTemplate = nilIfNull(s.BodyTemplate)
	if s.Filter = OrNil(strings.TrimSpace(ValueOr(s.Filter, ""))); s.Filter != nil {
		if err := filter.Check(*s.Filter); err != nil {
			filterErr = Invalid("filter", "%v", err)
		}
	}
	if breaker := s.CircuitBreaker; breaker != nil {
		breakerErr = errors.Join(checkRequiredRange("circuitBreaker.failures", breaker.Failures, 1, 10_000),
			checkRequiredRange("circuitBreaker.probeEveryMs", breaker.ProbeEveryMs, 100, 24*hour))
	}
	return errors.Join(methodErr, filterErr, breakerErr, settlePatterns(s), checkDelays(s.RetryDelaysMs), settleSuccessStatuses(s),
		CheckText("description", onOneLine(ValueOr(s.Description, "")), 1024),
		CheckRange("timeoutMs", s.TimeoutMs, 100, minute),
		CheckRange("maxConcurrency", s.MaxConcurrency, 1, 100_000),
		CheckRange("rateLimit", s.RateLimit, 0.001, 100_000))
}

func settlePatterns(s *wire.EndpointSettings) error {
	if s.Events == nil {
		s.Events = []string{"*"}
	}
	if len(s.Events) == 0 || len(s.Events) > maxPatterns {
		return Invalid("events", `must have 1 to %d types or patterns; ["*"] takes every event`, maxPatterns)
	}
	for i, pattern := range s.Events {
		field := fmt.Sprintf("events[%d]", i)
		if strings.Contains(pattern, ",") {
			return Invalid(field, "holds a comma; give each type its own entry")
		}
		s.Events[i] = strings.Trim(pattern, " ")
		if err := CheckName(field, s.Events[i]); err != nil {
			return err
		}
	}
	return nil
}

func checkDelays(delays []int64) error {
	if len(delays) > maxRetryDelays {
		return Invalid("retryDelaysMs", "has %d waits; the limit is %d", len(delays), maxRetryDelays)
	}
	for i := range delays {
		if err := CheckRange(fmt.Sprintf("retryDelaysMs[%d]", i), &delays[i], 0, maxRetryDelay); err != nil {
			return err
		}
	}
	return nil
}

func settleSuccessStatuses(s *wire.EndpointSettings) error {
	for i := range s.SuccessStatuses {
		if err := CheckRange(fmt.Sprintf("successStatuses[%d]", i), &s.SuccessStatuses[i], 200, 599); err != nil {
			return err
		}
	}
	s.SuccessStatuses = slices.Compact(slices.Sorted(slices.Values(s.SuccessStatuses)))
	return nil
}
