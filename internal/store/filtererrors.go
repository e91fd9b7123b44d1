package store

import (
	"maps"
	"slices"

	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// FilterErrors counts, for each endpoint, the events that its filter could not be evaluated for.
// They are summed as they come, since a batch can fail a million times.
type FilterErrors map[webhook.ID]filterError

type filterError struct {
	count     int
	last      string
	lastEvent webhook.ID
}

// Add counts one failure.
func (f FilterErrors) Add(endpoint, event webhook.ID, message string) {
	f[endpoint] = filterError{f[endpoint].count + 1, message, event}
}

func (f FilterErrors) merge(later FilterErrors) {
	for endpoint, failed := range later {
		f[endpoint] = filterError{f[endpoint].count + failed.count, failed.last, failed.lastEvent}
	}
}

func (f FilterErrors) count() db.Statement {
	endpoints := slices.SortedFunc(maps.Keys(f), webhook.ID.Compare)
	return db.Bulk(`INSERT INTO filter_errors (endpoint_key, total, last_event, last_error) SELECT * FROM input WHERE true
		ON CONFLICT (endpoint_key) DO UPDATE SET total = filter_errors.total + excluded.total, last_error = excluded.last_error, last_event = excluded.last_event`,
		db.IDs("endpoint_key", endpoints, itself),
		db.Numbers("total", endpoints, func(key webhook.ID) int { return f[key].count }),
		db.IDs("last_event", endpoints, func(key webhook.ID) webhook.ID { return f[key].lastEvent }),
		db.Texts("last_error", endpoints, func(key webhook.ID) string { return f[key].last }))
}
