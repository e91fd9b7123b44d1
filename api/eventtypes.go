package api

import (
	"strings"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// eventTypeBody takes what a GET returned, too.
type eventTypeBody struct {
	wire.EventTypeInput
	Name      string  `json:"name"`
	UpdatedAt ignored `json:"updatedAt"`
}

func (s *Server) putEventType(c *call, in eventTypeBody) (wire.EventType, error) {
	if in.Name != "" && !strings.EqualFold(in.Name, c.id) {
		return wire.EventType{}, webhook.Invalid("name", "differs from the type in the path; leave it out")
	}
	return s.service.PutEventType(c.ctx(), c.id, func(*wire.EventType) (wire.EventTypeInput, error) { return in.EventTypeInput, nil })
}
