// Package wire holds the JSON requests and answers of Recapito's API. The server, its OpenAPI
// file and the Go client all use these types, so the three cannot disagree.
package wire

// Page is one page of a list, newest first.
type Page[T any] struct {
	Data       []T     `json:"data"`
	NextCursor *string `json:"nextCursor" doc:"Pass as cursor to get the next page; null on the last one."`
}

// PageQuery chooses a page of a list.
type PageQuery struct {
	Limit  int    `query:"limit" doc:"Rows in the page: 20 by default, at most 200."`
	Cursor string `query:"cursor" doc:"The nextCursor of the page before."`
}

// Error is the body of every answer with a 4xx or 5xx status.
type Error struct {
	StatusCode int    `json:"statusCode"`
	Code       string `json:"code"`
	Message    string `json:"message" doc:"Names the field at fault and the cure."`
	Path       string `json:"path"`
	Timestamp  Time   `json:"timestamp"`
}

func (e *Error) Error() string { return e.Message }

// Health is the answer of the health checks.
type Health struct {
	Status string `json:"status" enum:"ok,degraded,stalled" doc:"degraded: events are accepted, but wait for Redis to return. stalled: events are accepted, but due deliveries stand still."`
	Reason string `json:"reason,omitzero" doc:"Why due deliveries stand still, once they have for 10 seconds."`
}
