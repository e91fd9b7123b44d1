package service

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

const (
	defaultPageSize = 20
	maxPageSize     = 200
)

var errBadCursor = webhook.Invalid("cursor", "is not the nextCursor of a page of this list; leave it out to start again")

func pageSize(q wire.PageQuery) (int, error) {
	if q.Limit < 0 || q.Limit > maxPageSize {
		return 0, webhook.Invalid("limit", "must be from 1 to %d", maxPageSize)
	}
	return cmp.Or(q.Limit, defaultPageSize), nil
}

// pageBounds reads a query whose cursor is the id of the last row seen.
func pageBounds(q wire.PageQuery) (before webhook.ID, limit int, err error) {
	before = webhook.LastID
	if q.Cursor != "" {
		var ok bool
		if before, ok = webhook.ParseID(q.Cursor); !ok || before.IsZero() {
			return before, 0, errBadCursor
		}
	}
	limit, err = pageSize(q)
	return before, limit, err
}

// cut returns the first limit of rows, and whether there were more.
func cut[T any](rows []T, limit int) (page []T, more bool) {
	return rows[:min(limit, len(rows))], len(rows) > limit
}

func pageOf[Row, View any](rows []Row, more bool, view func(Row) View, cursor func(Row) string) wire.Page[View] {
	page := wire.Page[View]{Data: make([]View, len(rows))}
	for i, row := range rows {
		page.Data[i] = view(row)
	}
	if more {
		page.NextCursor = new(cursor(rows[len(rows)-1]))
	}
	return page
}

// namedCursor is the place in a list of things that have a time and a name, but no ID.
type namedCursor struct {
	at   time.Time
	name string
}

func (c namedCursor) String() string {
	return base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, "%d %s", c.at.UnixMilli(), c.name))
}

func namedPageBounds(q wire.PageQuery) (before namedCursor, limit int, err error) {
	before.at = webhook.LastID.Time()
	if q.Cursor != "" {
		text, decodeErr := base64.RawURLEncoding.DecodeString(q.Cursor)
		digits, name, _ := strings.Cut(string(text), " ")
		millis, parseErr := strconv.ParseInt(digits, 10, 64)
		if decodeErr != nil || parseErr != nil || webhook.CheckName("cursor", name) != nil {
			return before, 0, errBadCursor
		}
		before = namedCursor{time.UnixMilli(millis), name}
	}
	limit, err = pageSize(q)
	return before, limit, err
}
