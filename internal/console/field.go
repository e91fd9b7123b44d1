package console

import (
	"cmp"
	"encoding/json/v2"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/internal/webhook/signing"
	"github.com/recapito-dev/recapito/wire"
)

// kind is how a field is shown, and how its text becomes JSON.
type kind string

const (
	textKind     kind = "text"
	passwordKind kind = "password" // a text in which a space at either end could be meant
	wholeKind    kind = "whole"
	numberKind   kind = "number"
	flagKind     kind = "flag"
	choiceKind   kind = "choice"
	ticksKind    kind = "ticks"   // any of its choices
	eventsKind   kind = "events"  // ticked types, and patterns parted by commas
	numbersKind  kind = "numbers" // whole numbers, parted by commas
	pairsKind    kind = "pairs"   // a line for each name: value
	momentKind   kind = "moment"
	proseKind    kind = "prose"
	codeKind     kind = "code"
	jsonKind     kind = "json"
	pemKind      kind = "pem"
)

const (
	// noNumbers is an empty list, where an empty field is the default.
	noNumbers = "none"
	// withheldKey stands for a private key in a form that is kept over a sign-in.
	withheldKey = "PRIVATE KEY withheld"
	pasteAgain  = "Paste this again: a private key is never sent back."
)

// field is one input of a form. Its Name is its path in the API.
type field struct {
	Name, Label string
	Kind        kind
	Help        string
	Placeholder string
	Choices     []choice
	AuthType    string // it shows only for this type
	Concealed   bool   // what is typed shows as dots
	OnlyHTTP    bool   // a poll endpoint has no such setting

	Value, Problem string
	// Was is the value when the form was opened. It is nil in a form for something new.
	Was     *string
	changed bool
}

type choice struct{ Value, Label string }

func choices(values ...string) (all []choice) {
	for _, value := range values {
		all = append(all, choice{value, value})
	}
	return all
}

// textIn returns the field's text in one spelling, so that two that mean the same compare equal.
func (f *field) textIn(values url.Values, prefix string) string {
	text := strings.ReplaceAll(strings.Join(values[prefix+f.Name], ","), "\r\n", "\n")
	switch trimmed := strings.TrimSpace(text); {
	case f.Kind == passwordKind:
		return text
	case f.Kind == flagKind && trimmed != "":
		return "on"
	case f.Kind == choiceKind:
		return cmp.Or(trimmed, f.Choices[0].Value)
	case f.Kind == eventsKind, f.Kind == ticksKind:
		items := itemsOf(text)
		slices.SortFunc(items, func(a, b string) int { return strings.Compare(strings.ToLower(a), strings.ToLower(b)) })
		return strings.Join(slices.CompactFunc(items, strings.EqualFold), ", ")
	default:
		return trimmed
	}
}

// same compares two results of textIn. A tick has the catalogue's letter case, which may not be the endpoint's.
func (f *field) same(a, b string) bool {
	return a == b || f.Kind == eventsKind && strings.EqualFold(a, b)
}

func (f *field) conflict(theirs string) error {
	if theirs = fmt.Sprintf(", to %.300s", cmp.Or(theirs, "nothing")); strings.Contains(theirs, wire.Mask) {
		theirs = ""
	}
	return webhook.Conflict(f.Name, "Somebody else has changed this since you opened the form%s. Save again to replace that with yours.", theirs)
}

func itemsOf(text string) (items []string) {
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == '\n' }) {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// Has reports whether an item of a list is there.
func (f *field) Has(item string) bool {
	return slices.ContainsFunc(itemsOf(f.Value), func(other string) bool { return strings.EqualFold(item, other) })
}

func isPrivateKey(text string) bool {
	return strings.Contains(text, "PRIVATE KEY") || strings.HasPrefix(strings.TrimSpace(text), signing.PrivateKeyPrefix)
}

func (f *field) holdsPrivateKey() bool {
	return f.Name == "tls.clientKey" && f.Value != "" && f.Value != wire.Mask || isPrivateKey(f.Value)
}

// isNamedBy reports whether a refusal's path leads to the field: to a part of it, such as events[2],
// or to the object that it is filled in for, such as tls for tls.ca.
func (f *field) isNamedBy(path string) bool {
	rest, ok := strings.CutPrefix(path, f.Name)
	return ok && (rest == "" || strings.ContainsAny(rest[:1], ".[ ")) || f.Value != "" && strings.HasPrefix(f.Name, path+".")
}

// textOf is how the field shows a stored value.
func (f *field) textOf(value gjson.Result) string {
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
		return cmp.Or(strings.Join(parts, ", "), map[kind]string{numbersKind: noNumbers}[f.Kind])
	case value.IsObject():
		for name, item := range value.ForEach {
			parts = append(parts, name.String()+": "+item.String())
		}
		return strings.Join(parts, "\n")
	}
	return value.String()
}

// storedValues is the text of each field for something that is stored, and its JSON.
func storedValues[Stored any](f *form, stored Stored) (url.Values, []byte, error) {
	encoded, err := json.Marshal(stored, webhook.Verbatim, json.Deterministic(true))
	values := url.Values{}
	for _, field := range f.Fields() {
		values.Set(field.Name, field.textOf(gjson.GetBytes(encoded, field.Name)))
	}
	return values, encoded, err
}
