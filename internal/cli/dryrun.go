package cli

import (
	"maps"
	"slices"
	"strings"

	"github.com/recapito-dev/recapito/wire"
)

type dryRun struct {
	endpointArgument
	Type  string            `arg:"" optional:"" help:"The event's type."`
	Data  string            `arg:"" optional:"" default:"{}" help:"Its JSON data, or @path to read that from a file."`
	Label map[string]string `mapsep:"none" placeholder:"NAME=VALUE" help:"A label. Repeat it for more."`
	Event string            `placeholder:"ID" help:"A stored event, in place of a type and data."`
}

func (c *dryRun) Run(s *Session) error {
	if c.Event != "" && c.Type == "" && len(c.Label) == 0 {
		result, err := s.api.DryRunStored(s.ctx, c.ID, c.Event)
		return show(s, result, err, describeDryRun)
	}
	if c.Event != "" || c.Type == "" || strings.ContainsAny(c.Type, `{"`) {
		return UsageError("give an event's type and then its data, or only --event and a stored event's id")
	}
	data, err := readData(c.Data)
	if err != nil {
		return err
	}
	result, err := s.api.DryRun(s.ctx, c.ID, wire.NewEvent{Type: c.Type, Data: data, Labels: c.Label})
	return show(s, result, err, describeDryRun)
}

func describeDryRun(result wire.DryRun) [][]string {
	if !result.Matches {
		return [][]string{{"It would not be sent: " + result.Reason}}
	}
	var rows [][]string
	if result.Reason != "" {
		rows = append(rows, []string{"Its attempt would fail: " + result.Reason})
	}
	if r := result.Request; r != nil {
		if r.URL != "" { // a poll endpoint has none
			rows = append(rows, []string{r.Method + " " + r.URL})
		}
		for _, name := range slices.Sorted(maps.Keys(r.Headers)) {
			rows = append(rows, []string{name + ": " + r.Headers[name]})
		}
		rows = append(rows, nil)
		for line := range strings.Lines(string(r.Body)) {
			rows = append(rows, []string{strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "  ")})
		}
	}
	return rows
}
