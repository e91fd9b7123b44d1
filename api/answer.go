package api

import (
	stdjson "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"

	"github.com/labstack/echo/v4"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

func writeJSON(c echo.Context, status int, value any) error {
	body, err := encode(value)
	if err != nil {
		return err
	}
	return c.Blob(status, echo.MIMEApplicationJSON, append(body, '\n'))
}

// encode keeps data and payloads byte for byte. An encoder would respace them, so it is given a 0
// in the place of each, which is then replaced.
func encode(value any) ([]byte, error) {
	switch value.(type) {
	case wire.Accepted, wire.AcceptedBatch: // the busiest answers have nothing raw in them
		return json.Marshal(value)
	}
	type hole struct {
		end int
		raw []byte
	}
	var holes []hole
	leaveHole := json.MarshalToFunc(func(encoder *jsontext.Encoder, raw stdjson.RawMessage) error {
		if len(raw) == 0 {
			return encoder.WriteToken(jsontext.Null)
		}
		err := encoder.WriteToken(jsontext.Int(0))
		holes = append(holes, hole{int(encoder.OutputOffset()), raw})
		return err
	})
	frame, err := json.Marshal(value, webhook.Verbatim, json.Deterministic(true), json.WithMarshalers(leaveHole))
	if err != nil {
		return nil, err
	}
	var body []byte
	copied := 0
	for _, h := range holes {
		body, copied = append(append(body, frame[copied:h.end-1]...), h.raw...), h.end
	}
	return append(body, frame[copied:]...), nil
}
