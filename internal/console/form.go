package console

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/recapito-dev/recapito/internal/webhook"
)

// form is a set of fields as a page shows it, with what was typed and what was wrong.
type form struct {
	Sections []section
	Refused  bool
	Problems []string // those that belong to no field
}

type section struct {
	Title, About string
	Fields       []*field
}

func newForm(fields ...*field) *form { return &form{Sections: []section{{Fields: fields}}} }

// Fields returns those of every section.
func (f *form) Fields() (fields []*field) {
	for _, s := range f.Sections {
		fields = append(fields, s.Fields...)
	}
	return fields
}

// field panics for a name that the form lacks.
func (f *form) field(name string) *field {
	fields := f.Fields()
	return fields[slices.IndexFunc(fields, func(other *field) bool { return other.Name == name })]
}

// OnlyHTTP reports whether a poll endpoint has none of the section's fields.
func (s section) OnlyHTTP() bool {
	return !slices.ContainsFunc(s.Fields, func(f *field) bool { return !f.OnlyHTTP })
}

// wasPrefix names the hidden field that has a field's value as it was when the form was opened.
const wasPrefix = "was."

// open shows stored values, and remembers them.
func (f *form) open(values url.Values) {
	for _, field := range f.Fields() {
		field.Value = field.textIn(values, "")
		field.Was = new(field.Value)
	}
}

// read takes what was posted.
func (f *form) read(posted url.Values) {
	for _, field := range f.Fields() {
		if field.Value = field.textIn(posted, ""); posted.Has(wasPrefix + field.Name) {
			field.Was = new(field.textIn(posted, wasPrefix))
		}
	}
}

// merge lays the user's changes over the values that are stored now. It refuses a field that somebody else has changed too,
// and takes their value for the original, so that saving again replaces it. A masked value does not show such a change: mayDiffer tells of it.
func (f *form) merge(current url.Values, mayDiffer func(*field) bool) (keptOthers bool, err error) {
	// Whoever types a credential means the type of authentication that it belongs to.
	credentialsChanged := slices.ContainsFunc(f.Fields(), func(field *field) bool {
		return field.AuthType != "" && field.AuthType == f.field("auth.type").Value && field.Was != nil && field.Value != *field.Was
	})
	for _, field := range f.Fields() {
		now := field.textIn(current, "")
		was := webhook.ValueOr(field.Was, now)
		byOthers := !field.same(now, was) || mayDiffer(field)
		byUser := !field.same(field.Value, was) || field.Name == "auth.type" && credentialsChanged
		switch field.changed = byUser && !field.same(field.Value, now); {
		case !field.changed:
			keptOthers, field.Value = keptOthers || byOthers && !byUser, now
		case byOthers:
			err = errors.Join(err, field.conflict(now))
		}
		field.Was = &now
	}
	return keptOthers, err
}

// mark puts each refusal in err beside its field, and returns the page's status. It returns any other error.
func (f *form) mark(v *visit, err error) (int, error) {
	refusals, fields := webhook.Refusals(err), f.Fields()
	if refusals == nil {
		return http.StatusOK, err
	}
	f.Refused = true
	for _, refusal := range refusals {
		if i := slices.IndexFunc(fields, func(field *field) bool { return field.isNamedBy(refusal.Field) }); i < 0 {
			f.Problems = append(f.Problems, f.withLabels(strings.TrimSuffix(v.explain(refusal), ".")+"."))
		} else if fields[i].Problem == "" {
			fields[i].Problem = f.withLabels(asSentence(refusal.Field[min(len(fields[i].Name), len(refusal.Field)):], v.problemOf(refusal)))
		}
	}
	for _, field := range fields {
		if field.holdsPrivateKey() {
			field.Value, field.Problem = "", cmp.Or(field.Problem, pasteAgain)
		}
	}
	return refusals[0].Status, nil
}

var (
	// A refusal is written to follow its field's name.
	startsWithVerb = regexp.MustCompile(`^(is|are|has|must|needs|holds|cannot|does|belongs|expired|goes|works|takes|begins)\b`)
	apiName        = regexp.MustCompile(`\b[a-z]+([A-Z][a-z]+|\.[a-z]+)+\b`)
)

// asSentence words a problem of a field, or of a part of it such as [2] or .total.
func asSentence(part, problem string) string {
	switch member := strings.TrimLeft(part, ". "); {
	case strings.HasPrefix(part, "[") && startsWithVerb.MatchString(problem):
		problem = "One of these " + problem
	case member != "":
		problem = "At " + member + ": " + problem
	case startsWithVerb.MatchString(problem):
		problem = "This " + problem
	}
	return sentence(strings.TrimSuffix(problem, ".")) + "."
}

// withLabels calls fields what the page calls them.
func (f *form) withLabels(text string) string {
	return apiName.ReplaceAllStringFunc(text, func(name string) string {
		for _, field := range f.Fields() {
			if field.Name == name || strings.HasSuffix(field.Name, "."+name) {
				return "“" + field.Label + "”"
			}
		}
		return name
	})
}
