package cli

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/recapito-dev/recapito/wire"
)

// Send publishes events.
type Send struct {
	Type string `arg:"" optional:"" help:"The event's type, or a file that ends in .jsonl or .ndjson."`
	Data string `arg:"" optional:"" default:"{}" help:"Its JSON data, or @path to read that from a file."`

	File           []string          `short:"f" sep:"none" placeholder:"PATH" help:"A JSON Lines file with an event on each line; - is standard input."`
	ID             string            `help:"Your own id for the event."`
	Label          map[string]string `mapsep:"none" placeholder:"NAME=VALUE" help:"A label. Repeat it for more."`
	IdempotencyKey string            `help:"A repeat with this key sends nothing new. For a file, a new key sends all of it again."`
	OrderingKey    string            `help:"An ordered endpoint gets events with one key one at a time."`
	DeliverAt      wire.Time         `placeholder:"TIME" help:"Send no earlier than this."`
	Connection
}

// Help gives kong the examples.
func (*Send) Help() string {
	return `A file stops at its first bad line. Mend that line, or append more, and run it again: nothing is sent twice.

Examples:

	recapito send order.paid '{"total": 120}' --label store=north
	recapito send order.paid @order.json
	recapito send --file events.jsonl`
}

// Run implements the command.
func (c *Send) Run(s *Session) error {
	if slices.Contains([]string{".jsonl", ".ndjson"}, strings.ToLower(filepath.Ext(c.Type))) {
		c.File, c.Type = append(c.File, c.Type), ""
	}
	if len(c.File) > 0 {
		if len(c.File) > 1 || c.Data != "{}" {
			return UsageError("give one file, and nothing after it; run the command once for each")
		}
		if c.Type+c.ID+c.OrderingKey != "" || len(c.Label) > 0 || !c.DeliverAt.IsZero() {
			return UsageError("each line of a file gives its own type, id, labels, orderingKey and deliverAt; leave them out here")
		}
		return sendFile(s, c.File[0], c.IdempotencyKey)
	}
	if info, err := os.Stat(c.Type); c.Type == "" || strings.ContainsAny(c.Type, `{"`) || err == nil && !info.IsDir() {
		return UsageError("give an event's type and then its data, or --file and a path; see recapito send --help")
	}
	data, err := readData(c.Data)
	if err != nil {
		return err
	}
	accepted, err := s.api.Publish(s.ctx, wire.NewEvent{
		Type: c.Type, Data: data, ID: c.ID, Labels: c.Label,
		IdempotencyKey: c.IdempotencyKey, OrderingKey: c.OrderingKey, DeliverAt: c.DeliverAt,
	})
	return show(s, accepted, err, describeAccepted)
}

func describeAccepted(accepted wire.Accepted) [][]string {
	rows := [][]string{{"Accepted", accepted.ID}}
	for _, delivery := range accepted.Deliveries {
		rows = append(rows, []string{"Delivery", delivery.ID + " to " + delivery.EndpointID})
	}
	if len(accepted.Deliveries) == 0 {
		rows = append(rows, []string{"No endpoint wants it. It is kept, and a backfill can deliver it later."})
	}
	return rows
}
