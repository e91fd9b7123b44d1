package template

import (
	"encoding/json/v2"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Path is a placeholder that stands for a text.
type Path string

// The paths of texts.
const (
	EventID        Path = "event.id"
	EventType      Path = "event.type"
	EventCreatedAt Path = "event.createdAt"
	DeliveryID     Path = "delivery.id"
	EndpointID     Path = "endpoint.id"
	TenantID       Path = "tenantId"
)

// Values is what one delivery's placeholders stand for. Data and Labels are JSON.
type Values interface {
	Text(path Path) string
	Data() []byte
	Labels() []byte
	Label(name string) (string, bool)
}

// step is .name, ["name"], ['name'] or [0].
var step = regexp.MustCompile(`^(?:\.([^.\[\]{}]+)|\[\s*(?:("(?:[^"\\]|\\.)*")|'([^']*)'|(\d+))\s*\])`)

// steps returns the names in what follows a path's root, or nil if that is not a row of steps.
func steps(rest string) (names []string) {
	for rest != "" {
		match := step.FindStringSubmatch(rest)
		if match == nil {
			return nil
		}
		name := match[1] + match[3] + match[4]
		if match[2] != "" && json.Unmarshal([]byte(match[2]), &name) != nil || name == "" {
			return nil
		}
		names, rest = append(names, name), rest[len(match[0]):]
	}
	return names
}

// lookup returns nil for a path that stands for nothing.
func lookup(path string) func(Values) string {
	switch {
	case slices.Contains([]Path{EventID, EventType, EventCreatedAt, DeliveryID, EndpointID, TenantID}, Path(path)):
		return func(v Values) string { return string(quote(v.Text(Path(path)))) }
	case path == "data":
		return func(v Values) string { return string(v.Data()) }
	case path == "labels":
		return func(v Values) string { return string(v.Labels()) }
	case strings.HasPrefix(path, "labels"):
		return lookupLabel(path[len("labels"):])
	case strings.HasPrefix(path, "data"):
		return lookupData(steps(path[len("data"):]))
	}
	return nil
}

// lookupLabel takes all after a dot as the name, since labels are not nested.
func lookupLabel(rest string) func(Values) string {
	name, dotted := strings.CutPrefix(rest, ".")
	if names := steps(rest); !dotted && len(names) == 1 {
		name = names[0]
	} else if !dotted || name == "" {
		return nil
	}
	return func(v Values) string {
		if value, ok := v.Label(name); ok {
			return string(quote(value))
		}
		return ""
	}
}

func lookupData(names []string) func(Values) string {
	if names == nil {
		return nil
	}
	for i, name := range names {
		names[i] = gjson.Escape(name)
	}
	query := strings.Join(names, ".")
	return func(v Values) string { return gjson.GetBytes(v.Data(), query).Raw }
}
