package webhook

import (
	"bytes"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/recapito-dev/recapito/wire"
)

// Author is who changes an endpoint.
type Author struct{ KeyID, Name string }

// The authors that have no tenant key.
var (
	ByAdmin    = Author{Name: "admin"}
	ByRecapito = Author{Name: "recapito"}
)

// Author names k in an endpoint's history.
func (k *Key) Author() Author { return Author{k.ID.Prefixed(KeyPrefix), k.Name} }

// Snapshot is an endpoint's fields at one moment, as they are and as they may be shown. The zero value is no endpoint.
type Snapshot struct {
	plain, masked EndpointPatch
	Subscription  Subscription
}

// Snapshot copies e, since an edit changes it in place.
func (e *Endpoint) Snapshot() (Snapshot, error) {
	type fields struct {
		wire.EndpointSettings
		Secret         string `json:"secret"`
		PreviousSecret string `json:"previousSecret,omitzero"`
		DisabledReason string `json:"disabledReason,omitzero"`
	}
	shown := fields{e.View(time.Now()).EndpointSettings, wire.Mask, "", e.DisabledReason}
	if e.PreviousSecret != "" {
		shown.PreviousSecret = wire.Mask
	}
	plain := shown
	plain.Auth, plain.Headers, plain.TLS, plain.Secret = e.Settings.Auth, e.Settings.Headers, e.Settings.TLS, e.Secret
	s := Snapshot{Subscription: e.Subscription()}
	return s, errors.Join(splitFields(plain, &s.plain), splitFields(shown, &s.masked))
}

func splitFields[T any](value T, into *EndpointPatch) error {
	encoded, err := json.Marshal(value, Verbatim, json.Deterministic(true))
	if err != nil {
		return err
	}
	err = json.Unmarshal(encoded, into, Verbatim)
	maps.DeleteFunc(*into, func(_ string, value jsontext.Value) bool {
		return slices.Contains([]string{"null", "{}", `""`}, string(value))
	})
	return err
}

// ChangeTo describes how e differs from the snapshot. It has no fields if e is deleted, or nothing differs.
func (s Snapshot) ChangeTo(e *Endpoint, by Author) (wire.Change, error) {
	change := wire.Change{At: wire.Time(e.UpdatedAt), Action: "edited", KeyID: OrNil(by.KeyID), KeyName: by.Name}
	if s.plain == nil {
		change.Action = "created"
	}
	if e.Deleted {
		change.Action = "deleted"
		return change, nil
	}
	after, err := e.Snapshot()
	names := slices.AppendSeq(slices.Collect(maps.Keys(s.plain)), maps.Keys(after.plain))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if !bytes.Equal(s.plain[name], after.plain[name]) {
			change.Fields = append(change.Fields, wire.FieldChange{Field: name, From: []byte(s.masked[name]), To: []byte(after.masked[name])})
		}
	}
	return change, err
}

// Subscription is what decides whether an endpoint gets an event. The zero value is that of one that does not exist.
type Subscription struct {
	Events []string `json:"events"`
	Filter *string  `json:"filter,omitzero"`
	Active bool     `json:"active"`
	// Since is when the endpoint was last saved.
	Since time.Time `json:"since,omitzero"`
}

// Subscription is e's at present.
func (e *Endpoint) Subscription() Subscription {
	return Subscription{slices.Clone(e.Settings.Events), e.Settings.Filter, e.Active(), e.UpdatedAt}
}

// SkipReason says why an event that had this subscription's endpoint to choose passed it by. It is empty if the event did not.
// The answer is the one that the publish got, since no filter depends on a clock.
func (m *Matcher) SkipReason(ctx context.Context, s Subscription) (wire.SkipReason, error) {
	endpoint := &Endpoint{Settings: wire.EndpointSettings{Events: s.Events, Filter: s.Filter}}
	switch {
	case !m.Subscribed(endpoint):
		return wire.SkipType, nil
	case !s.Active:
		return wire.SkipEndpointOff, nil
	case m.erased && s.Filter != nil: // the filter cannot be tried again
		return wire.SkipFilter, nil
	}
	switch match, err := m.Match(ctx, endpoint); {
	case err != nil || match.Wanted:
		return "", err
	case match.FilterError != "":
		return wire.SkipFilterError, nil
	}
	return wire.SkipFilter, nil
}
