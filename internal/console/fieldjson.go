package console

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// json is what the API would get for the field. An empty one is null: its default. Text that can be read two ways is refused.
func (f *field) json() (jsontext.Value, error) {
	switch {
	case f.Kind == flagKind:
		return json.Marshal(f.Value != "")
	case f.Value == "":
		return jsontext.Value("null"), nil
	case f.Kind == eventsKind:
		return f.events()
	case f.Kind == pairsKind:
		return f.pairs()
	case f.Kind == numbersKind:
		return f.numbers()
	case f.Kind == wholeKind:
		return f.number(f.Value, wholeNumber, "must be a whole number in digits, such as 1500, without separators or a unit")
	case f.Kind == numberKind && dottedThousands.MatchString(f.Value):
		return nil, webhook.Invalid(f.Name, "has a point that could mark thousands or a fraction; write 1500 or 1.5")
	case f.Kind == numberKind:
		return f.number(f.Value, decimalNumber, "must be a number, such as 1500 or 0.5, without separators or a unit")
	case f.Kind == jsonKind:
		var value jsontext.Value
		if err := webhook.Decode([]byte(f.Value), &value); err != nil {
			return nil, webhook.Invalid(f.Name, "%s", webhook.Refusals(err)[0].Problem)
		}
		return value, nil
	}
	if err := f.checkText(f.Value); err != nil {
		return nil, err
	}
	return json.Marshal(f.Value, webhook.Verbatim)
}

func (f *field) checkText(text string) error {
	switch isCredential := strings.HasPrefix(f.Name, "auth.") || f.Name == "headers" || f.Name == "tls.clientKey"; {
	case text == withheldKey:
		return webhook.Invalid(f.Name, pasteAgain)
	case isCredential && text != wire.Mask && strings.Contains(text, wire.Mask[:3]):
		return webhook.Invalid(f.Name, "holds a part of the mask %s; leave the mask whole to keep what is stored, or replace all of it", wire.Mask)
	case text != strings.TrimSpace(text):
		return webhook.Invalid(f.Name, "begins or ends with a space; remove it. A value that really has one must be set through the API")
	}
	return nil
}

var (
	wholeNumber     = regexp.MustCompile(`^\d{1,15}$`)
	decimalNumber   = regexp.MustCompile(`^(\d{1,15}|\d{0,15}\.\d{1,15})$`)
	dottedThousands = regexp.MustCompile(`^[1-9]\d{0,2}\.\d{3}$`)
	thousands       = regexp.MustCompile(`(^|\D)\d{1,3},\d{3}(\D|$)`)
)

func (f *field) number(text string, pattern *regexp.Regexp, problem string) (jsontext.Value, error) {
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || !pattern.MatchString(text) {
		return nil, webhook.Invalid(f.Name, "%s", problem)
	}
	return strconv.AppendFloat(nil, n, 'f', -1, 64), nil
}

func (f *field) numbers() (jsontext.Value, error) {
	numbers := []jsontext.Value{}
	if f.Name == "retryDelaysMs" && thousands.MatchString(f.Value) {
		return nil, webhook.Invalid(f.Name, "has a comma that could part two waits or mark thousands; write 1500 for one wait, or 1, 500 for two")
	}
	for _, item := range itemsOf(f.Value) {
		n, err := f.number(item, wholeNumber, "must be whole numbers parted by commas, without a unit")
		if err == nil {
			numbers = append(numbers, n)
		} else if !strings.EqualFold(f.Value, noNumbers) {
			return nil, err
		}
	}
	return json.Marshal(numbers)
}

func (f *field) events() (jsontext.Value, error) {
	items, before := itemsOf(f.Value), itemsOf(webhook.ValueOr(f.Was, ""))
	for _, item := range items {
		if strings.ContainsAny(item, " \t;") && !slices.Contains(before, item) && !slices.Contains(f.Choices, choice{Value: item}) {
			return nil, webhook.Invalid(f.Name, "has %.100q, which could be one type or several; part them with commas", item)
		}
	}
	return json.Marshal(items, webhook.Verbatim)
}

func (f *field) pairs() (jsontext.Value, error) {
	const mostLines = 200 // more than the API takes
	if strings.Count(f.Value, "\n") > mostLines {
		return nil, webhook.Invalid(f.Name, "has too many lines")
	}
	pairs := map[string]string{}
	for line := range strings.Lines(f.Value) {
		line = strings.TrimSpace(line)
		name, value, ok := strings.Cut(line, ":")
		if f.Name != "headers" && strings.Count(line, ":") > 1 { // such a name may have colons of its own
			if name, value, ok = strings.Cut(line, ": "); !ok {
				return nil, webhook.Invalid(f.Name, "has a line with several colons; put a space after the one that ends the name")
			}
		}
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		isRepeat := slices.ContainsFunc(slices.Collect(maps.Keys(pairs)), func(other string) bool {
			return other == name || f.Name == "headers" && strings.EqualFold(other, name)
		})
		switch err := f.checkText(value); {
		case line == "":
		case !ok:
			return nil, webhook.Invalid(f.Name, "has a line without a colon; write each as Name: value")
		case isRepeat:
			return nil, webhook.Invalid(f.Name, "has %.100s twice; keep one", name)
		case err != nil:
			return nil, err
		default:
			pairs[name] = value
		}
	}
	return webhook.EncodeLabels(pairs), nil
}
