package cli

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/recapito-dev/recapito/wire"
)

// EventTypes manages the catalogue.
type EventTypes struct {
	List   listEventTypes  `cmd:"" default:"1" help:"List the types."`
	Show   showEventType   `cmd:"" help:"Show a type with its schema and example."`
	Apply  applyEventTypes `cmd:"" help:"Make the catalogue agree with a folder that has a file NAME.json for each type."`
	Delete deleteEventType `cmd:"" help:"Take a type out of the catalogue."`
	Connection
}

// Help gives kong the examples.
func (*EventTypes) Help() string {
	return `Examples:

	recapito event-types apply ./event-types --prune --dry-run
	recapito event-types show order.paid --json > event-types/order.paid.json`
}

type eventTypeArgument struct {
	Name string `arg:"" help:"The type's name."`
}

type (
	listEventTypes  struct{}
	showEventType   struct{ eventTypeArgument }
	deleteEventType struct{ eventTypeArgument }
	applyEventTypes struct {
		Folder string `arg:"" help:"It may have folders of its own."`
		Prune  bool   `help:"Also delete the types that have no file."`
		DryRun bool   `help:"Only say what would change."`
	}
)

func typeNotes(t wire.EventType) string {
	var notes []string
	if t.Enforce {
		notes = append(notes, "enforced")
	}
	if t.Deprecated {
		notes = append(notes, "deprecated")
	}
	return cmp.Or(strings.Join(notes, ", "), "-")
}

func (*listEventTypes) Run(s *Session) error {
	return list(s, s.api.EventTypes(s.ctx), 0, "The catalogue is empty. Fill it: recapito event-types apply FOLDER", []string{"NAME", "NOTES", "DESCRIPTION"},
		func(t wire.EventType) []string {
			firstLine, _, _ := strings.Cut(t.Description, "\n")
			return []string{t.Name, typeNotes(t), firstLine}
		})
}

func (c *showEventType) Run(s *Session) error {
	t, err := s.api.EventType(s.ctx, c.Name)
	return show(s, t, err, func(t wire.EventType) [][]string {
		return [][]string{{"Name", t.Name}, {"Description", t.Description}, {"Notes", typeNotes(t)}, {"Schema", compact(t.Schema)}, {"Example", compact(t.Example)}}
	})
}

func (c *deleteEventType) Run(s *Session) error {
	return showRemoved(s, "Deleted", c.Name, s.api.DeleteEventType(s.ctx, c.Name))
}

func compact(raw []byte) string {
	value := jsontext.Value(bytes.Clone(raw))
	_ = value.Compact() // it is valid, or empty
	return cmp.Or(string(value), "null")
}

// applied has the names of the types, by what happened to them.
type applied struct {
	Added     []string `json:"added"`
	Changed   []string `json:"changed"`
	Deleted   []string `json:"deleted"`
	Unchanged []string `json:"unchanged"`
	// Kept have no file, and stay because there was no --prune.
	Kept []string `json:"kept"`
}

func (c *applyEventTypes) Run(s *Session) error {
	wanted, err := readEventTypes(c.Folder)
	if err != nil {
		return fmt.Errorf("%w\nnothing was applied", err)
	}
	stored := map[string]wire.EventType{}
	for t, err := range s.api.EventTypes(s.ctx) {
		if err != nil {
			return err
		}
		stored[strings.ToLower(t.Name)] = t
	}
	result := applied{[]string{}, []string{}, []string{}, []string{}, []string{}}
	for _, t := range wanted {
		current, exists := stored[strings.ToLower(t.Name)]
		delete(stored, strings.ToLower(t.Name))
		switch {
		case !exists:
			result.Added = append(result.Added, t.Name)
		case isSameType(current, t):
			result.Unchanged = append(result.Unchanged, t.Name)
			continue
		default:
			result.Changed = append(result.Changed, t.Name)
		}
		if !c.DryRun {
			if _, err := s.api.PutEventType(s.ctx, t.Name, t.Input()); err != nil {
				return fmt.Errorf("%s: %w", t.Name, err)
			}
		}
	}
	err = c.prune(s, stored, &result)
	return show(s, result, err, c.describe)
}

func (c *applyEventTypes) prune(s *Session, unwanted map[string]wire.EventType, result *applied) error {
	for _, key := range slices.Sorted(maps.Keys(unwanted)) {
		name := unwanted[key].Name
		if !c.Prune {
			result.Kept = append(result.Kept, name)
			continue
		}
		if result.Deleted = append(result.Deleted, name); !c.DryRun {
			if err := s.api.DeleteEventType(s.ctx, name); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	return nil
}

func isSameType(a, b wire.EventType) bool {
	return a.Name == b.Name && a.Description == b.Description && a.Enforce == b.Enforce && a.Deprecated == b.Deprecated &&
		compact(a.Schema) == compact(b.Schema) && compact(a.Example) == compact(b.Example)
}

func (c *applyEventTypes) describe(result applied) (rows [][]string) {
	for _, group := range []struct {
		label string
		names []string
	}{{"Added", result.Added}, {"Changed", result.Changed}, {"Deleted", result.Deleted}, {"Kept, with no file (see --prune)", result.Kept}} {
		for _, name := range group.names {
			rows = append(rows, []string{group.label, name})
		}
	}
	if rows = append(rows, []string{"Unchanged", strconv.Itoa(len(result.Unchanged))}); c.DryRun {
		rows = append(rows, []string{"Dry run", "nothing was applied"})
	}
	return rows
}
