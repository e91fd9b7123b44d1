package e2e

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/recapito-dev/recapito/wire"
)

func TestPatterns(t *testing.T) {
	tn, s := begin(t), newSink(t)
	names := map[string]string{}
	for _, pattern := range []string{"*", "email.*", "EMAIL.sent", "*.opened", "webhook.*"} {
		names[tn.endpoint(s.URL, `"events":["`+pattern+`"]`).ID] = pattern
	}
	for eventType, want := range map[string][]string{
		"Email.Sent":          {"*", "email.*", "EMAIL.sent"},
		"email.link.opened":   {"*", "email.*", "*.opened"},
		"email":               {"*"},
		"emails.sent":         {"*"},
		"webhook.dead_letter": {},
	} {
		var got []string
		for _, ref := range tn.publish(eventType, "{}").Deliveries {
			got = append(got, names[ref.EndpointID])
		}
		require.ElementsMatch(t, want, got, eventType)
	}
}

func TestAnEventThatNobodyWantsIsKept(t *testing.T) {
	tn := begin(t)
	first := tn.call("POST", "/webhooks/events", `{"type":"a","data":[1],"labels":{"store":"north"},"orderingKey":"k"}`).is(202)
	require.Contains(t, first.body, `"deliveries":[]`)
	read := tn.call("GET", "/webhooks/events/"+decode[wire.Accepted](first).ID, "").is(200)
	event := decode[wire.Event](read)
	require.Equal(t, wire.NewEvent{ID: event.ID, Type: "a", Data: []byte("[1]"), Labels: map[string]string{"store": "north"}, OrderingKey: "k"}, event.NewEvent)

	// What a GET returned can be sent back, here to move the event to another deployment.
	require.Equal(t, event.ID, decode[wire.Accepted](tn.at(deploy(t, nil)).call("POST", "/webhooks/events", read.body).is(202)).ID)
	tn.flood(205)
	events := all(t, tn.Events(t.Context()))
	require.Len(t, events, 206)
	require.Equal(t, []string{"204", "[1]"}, []string{string(events[0].Data), string(events[205].Data)})
}

func TestIdempotency(t *testing.T) {
	tn, s := begin(t), newSink(t)
	tn.endpoint(s.URL)
	tn.endpoint(s.URL)
	post := func(body string, headers ...string) answer {
		return tn.call("POST", "/webhooks/events", body, headers...)
	}
	first := post(`{"type":"a","data":1,"idempotencyKey":"k"}`).is(202)
	tn.endpoint(s.URL)
	require.Equal(t, first.body, post(`{"data":1,"type":"a"}`, "Idempotency-Key", "k").is(202).body)
	post(`{"type":"a","data":2,"idempotencyKey":"k"}`).refuses(409, "idempotencyKey")
	post(`{"type":"a","data":1,"idempotencyKey":"k"}`, "Idempotency-Key", "other").refuses(400, "Idempotency-Key")
	require.NotEqual(t, first.body, shared.tenant(t).call("POST", "/webhooks/events", `{"type":"a","data":1,"idempotencyKey":"k"}`).is(202).body)

	own := post(`{"type":"a","data":1,"id":"msg_1"}`).is(202)
	require.Equal(t, "msg_1", decode[wire.Accepted](own).ID)
	require.Equal(t, own.body, post(`{"type":"a","data":1,"id":"msg_1"}`).is(202).body)
	post(`{"type":"b","data":1,"id":"msg_1"}`).refuses(409, "id")
	require.Len(t, tn.log(wire.DeliveryQuery{}), 5)
}

// race publishes one event 50 times at once, through each of the tenants' servers in turn.
func race(t *testing.T, through ...*tenant) {
	t.Helper()
	answers := make([]wire.Accepted, 50)
	var racers sync.WaitGroup
	for i := range answers {
		racers.Go(func() {
			var err error
			answers[i], err = through[i%len(through)].Publish(t.Context(), wire.NewEvent{Type: "a", Data: []byte("1"), IdempotencyKey: "raced"})
			assert.NoError(t, err)
		})
	}
	racers.Wait()
	for _, got := range answers {
		require.Equal(t, answers[0], got)
	}
	require.Len(t, all(t, through[0].Events(t.Context())), 1)
}

func TestFiftyPublishesRacingWithOneKeyMakeOneEvent(t *testing.T) {
	tn := begin(t)
	tn.endpoint(newSink(t).URL)
	race(t, tn)
}

func TestABatchIsAllOrNone(t *testing.T) {
	tn := begin(t)
	tn.endpoint(newSink(t).URL)
	post := func(events string, headers ...string) answer {
		return tn.call("POST", "/webhooks/events/batch", `{"events":[`+events+`]}`, headers...)
	}
	const good = `{"type":"a","data":1}`
	post(good+`,{"type":"","data":1}`).refuses(400, "events[1].type")
	post(good+`,{"type":"a","data":1,"lables":{}}`).refuses(400, "events[1].lables")
	post(`{"type":"a","data":1,"id":"x"},{"type":"a","data":2,"id":"x"}`).refuses(409, "events[1].id")
	post(strings.Repeat(good+",", 1000)+good).refuses(400, "1000")
	post("").refuses(400, "events")
	require.Empty(t, all(t, tn.Events(t.Context())))

	twice := decode[wire.AcceptedBatch](post(`{"type":"a","data":1,"id":"x"},{"type":"a","data":1,"id":"x"}`).is(202))
	require.Equal(t, twice.Events[0], twice.Events[1])
	first := post(good+","+good, "Idempotency-Key", "whole").is(202)
	require.Equal(t, first.body, post(good+","+good, "Idempotency-Key", "whole").is(202).body)
	post(good, "Idempotency-Key", "whole").refuses(409, "whole")
	require.Len(t, tn.log(wire.DeliveryQuery{}), 3)
}

func TestABatchMayMakeOnlySoManyDeliveries(t *testing.T) {
	tn := begin(t)
	for range 101 {
		tn.endpoint("http://127.0.0.1:1")
	}
	tn.call("POST", "/webhooks/events/batch", `{"events":[`+strings.Repeat(`{"type":"a","data":1},`, 999)+`{"type":"a","data":1}]}`).refuses(413, "100000")
	require.Empty(t, tn.log(wire.DeliveryQuery{}))
}

func TestABadEventIsRefusedByFieldAndStoresNothing(t *testing.T) {
	tn := begin(t)
	var manyLabels []string
	for i := range 21 {
		manyLabels = append(manyLabels, fmt.Sprintf(`"l%d":"x"`, i))
	}
	for body, field := range map[string]string{
		``:                                               "type",
		`[]`:                                             "body",
		`{"type":"a"}`:                                   "data",
		`{"type":"a","data":{"x":}}`:                     "data.x",
		`{"type":"a","data":1} {}`:                       "body",
		`{"type":7,"data":1}`:                            "type",
		`{"Type":"a","data":1}`:                          "Type",
		`{"type":"a\u0000","data":1}`:                    "type",
		`{"type":"a\r\nX-Evil: 1","data":1}`:             "type",
		`{"type":"a.*","data":1}`:                        "type",
		`{"type":"a ","data":1}`:                         "type",
		"{\"type\":\"a\",\"data\":\"\xe9\"}":             "UTF-8",
		`{"type":"a","data":1,"id":"a/b"}`:               "id",
		`{"type":"a","data":1,"labels":{"a":"b\n"}}`:     "labels.a",
		`{"type":"a","data":1,"labels":{"a\u0000":"b"}}`: "labels",
		`{"type":"a","data":1,"labels":{"a":1}}`:         "labels.a",
		`{"type":"a","data":1,"labels":{` + strings.Join(manyLabels, ",") + `}}`:          "labels",
		`{"type":"a","data":1,"idempotencyKey":"a\n"}`:                                    "idempotencyKey",
		`{"type":"a","data":1,"orderingKey":"\u0000"}`:                                    "orderingKey",
		`{"type":"a","data":1,"deliverAt":"2027-03-01 10:00"}`:                            "deliverAt",
		`{"type":"a","data":1,"deliverAt":1800000000}`:                                    "deliverAt",
		`{"type":"a","data":` + strings.Repeat("[", 501) + strings.Repeat("]", 501) + `}`: "data",
		`{"type":"a","data":` + strings.Repeat("[", 1<<20):                                "data",
	} {
		tn.call("POST", "/webhooks/events", body).refuses(400, field)
	}
	tn.call("POST", "/webhooks/events", `{"type":"a","data":"`+strings.Repeat("x", 1<<20)+`"}`).refuses(413, "data")
	for _, tenantID := range []string{"", "*", "a\tb", "\xff", strings.Repeat("x", 256)} {
		tn.as(tn.Key, tenantID).call("POST", "/webhooks/events", `{"type":"a","data":1}`).refuses(400, "X-Tenant-Id")
	}
	require.Empty(t, all(t, tn.Events(t.Context())))
}

func TestABodyAsPeopleSaveItIsTheSameEvent(t *testing.T) {
	tn := begin(t)
	event := func(at string) string { return `{"type":"a","data":"è","id":"one","deliverAt":"` + at + `"}` }
	clean := event("2030-03-01T09:30:00Z")
	first := tn.call("POST", "/webhooks/events", clean).is(202).body
	for _, body := range []string{
		"\ufeff" + clean, strings.ReplaceAll(clean, ",", ",\r\n\t") + "\r\n",
		must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean))(t),
		event("2030-03-01t09:30:00.000z"), event("2030-03-01 10:30+01"), event("2030-03-01T04:30:00-0500"), event("2030-03-01 09:30:00 UTC"),
	} {
		require.Equal(t, first, tn.call("POST", "/webhooks/events", body, "Content-Type", "application/x-www-form-urlencoded").is(202).body, "%q", body)
	}
}
