package console

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/internal/webhook/signing"
	"github.com/recapito-dev/recapito/wire"
)

type formPage struct {
	ID string // empty for a new endpoint
	// Kind and UpdatedAt are those of an endpoint that exists, when the form was opened.
	Kind, UpdatedAt string
	Sections        []section
	Refused         bool
	Problem         string // a fault that belongs to no field
}

func blankEndpointForm() url.Values { return url.Values{"isActive": {"on"}} }

// showForm shows a refusal beside the field that it names.
func (v *visit) showForm(id string, values url.Values, err error) error {
	page, status, title := formPage{ID: id, Kind: values.Get("kind"), UpdatedAt: values.Get("updatedAt"), Sections: endpointSections()}, http.StatusOK, "New endpoint"
	if id != "" {
		title = "Edit endpoint"
	}
	refusal, refused := errors.AsType[*webhook.Refusal](err)
	if refused {
		status, page.Refused, page.Problem = refusal.Status, true, refusal.Error()
	} else if err != nil {
		return err
	}
	for _, s := range page.Sections {
		for i := range s.Fields {
			f := &s.Fields[i]
			f.Value = values.Get(f.Name)
			if refused && (!f.OnlyNew || id == "") && f.isNamedBy(refusal.Field) {
				f.Problem, page.Problem = refusal.Error(), ""
			}
			if f.holdsPrivateKey() {
				f.Value, f.Problem = "", cmp.Or(f.Problem, "Paste this again: a private key is never sent back.")
			}
		}
	}
	return v.render(status, "endpoint-form", title, page)
}

func (f *field) holdsPrivateKey() bool {
	value := strings.TrimSpace(f.Value)
	return f.Name == "tls.clientKey" && value != "" && value != wire.Mask || strings.Contains(value, "PRIVATE KEY") || strings.HasPrefix(value, signing.PrivateKeyPrefix)
}

// isNamedBy takes events[2] for events, but not auth.tokenUrl for auth.token.
func (f *field) isNamedBy(path string) bool {
	rest, ok := strings.CutPrefix(path, f.Name)
	return ok && (rest == "" || strings.ContainsAny(rest[:1], ".[ "))
}

// endpointFormValues leaves empty what is the profile's default, so that it follows a change of profile.
func endpointFormValues(e wire.Endpoint) (url.Values, error) {
	profile, err := webhook.ProfileNamed(e.Profile)
	if err != nil {
		return nil, err
	}
	profile.UnsetDefaults(&e.EndpointSettings)
	encoded, err := json.Marshal(e.EndpointSettings, webhook.Verbatim, json.Deterministic(true))
	values := url.Values{"updatedAt": {e.UpdatedAt.String()}}
	for _, s := range endpointSections() {
		for _, f := range s.Fields {
			values.Set(f.Name, f.text(gjson.GetBytes(encoded, f.Name)))
		}
	}
	return values, err
}

func (f *field) text(value gjson.Result) string {
	var parts []string
	switch {
	case value.Type == gjson.Null, f.Kind == flagKind && !value.Bool():
		return ""
	case f.Kind == jsonKind:
		return prettyJSON([]byte(value.Raw))
	case value.IsArray():
		for _, item := range value.Array() {
			parts = append(parts, item.String())
		}
		return cmp.Or(strings.Join(parts, ", "), oneAttempt)
	case value.IsObject():
		for name, item := range value.ForEach {
			parts = append(parts, name.String()+": "+item.String())
		}
		return strings.Join(parts, "\n")
	}
	return value.String()
}

// endpointPatch turns the form into the request that the API would get. An empty field is null: its default.
func endpointPatch(form url.Values) (webhook.EndpointPatch, error) {
	patch, objects := webhook.EndpointPatch{}, map[string]webhook.EndpointPatch{}
	for _, s := range endpointSections() {
		for _, f := range s.Fields {
			if f.isHidden(form) {
				continue
			}
			value, err := f.json(strings.TrimSpace(strings.ReplaceAll(form.Get(f.Name), "\r\n", "\n")))
			if err != nil {
				return nil, err
			}
			name, member, nested := strings.Cut(f.Name, ".")
			if !nested {
				patch[name] = value
				continue
			}
			if objects[name] == nil {
				objects[name] = webhook.EndpointPatch{}
			}
			if value.Kind() != 'n' {
				objects[name][member] = value
			}
		}
	}
	for name, members := range objects {
		encoded, err := json.Marshal(members, webhook.Verbatim)
		if err != nil {
			return nil, err
		}
		if patch[name] = encoded; len(members) == 0 {
			patch[name] = jsontext.Value("null")
		}
	}
	return patch, nil
}

func (f *field) isHidden(form url.Values) bool {
	return f.AuthType != "" && f.AuthType != form.Get("auth.type") || f.OnlyHTTP && form.Get("kind") == wire.KindPoll
}

func (f *field) json(text string) (jsontext.Value, error) {
	items := strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == '\n' })
	switch {
	case f.Kind == flagKind:
		return json.Marshal(text != "")
	case text == "":
		return jsontext.Value("null"), nil
	case f.Kind == listKind:
		return json.Marshal(items, webhook.Verbatim)
	case f.Kind == pairsKind:
		return f.pairs(text)
	case f.Kind == numbersKind && strings.EqualFold(text, oneAttempt):
		return jsontext.Value("[]"), nil
	case f.Kind == numbersKind:
		return f.literal("["+text+"]", "must be whole numbers parted by commas")
	case f.Kind == numberKind:
		return f.literal(text, "must be a number, such as 1500 or 0.5, without separators or a unit")
	case f.Kind == jsonKind:
		return f.literal(text, "is not valid JSON; put each placeholder inside quotes")
	}
	return json.Marshal(text, webhook.Verbatim)
}

func (f *field) literal(text, problem string) (jsontext.Value, error) {
	if value := jsontext.Value(text); value.IsValid(webhook.Verbatim) {
		return value, nil
	}
	return nil, webhook.Invalid(f.Name, "%s", problem)
}

func (f *field) pairs(text string) (jsontext.Value, error) {
	pairs := map[string]string{}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(line, ":"); ok {
			pairs[strings.TrimSpace(name)] = strings.TrimSpace(value)
		} else if strings.TrimSpace(line) != "" {
			return nil, webhook.Invalid(f.Name, "has a line without a colon; write each as Name: value")
		}
	}
	return webhook.EncodeLabels(pairs), nil
}
