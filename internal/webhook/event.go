package webhook

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/recapito-dev/recapito/wire"
)

// Limits on what is published.
const (
	MaxDataBytes       = 1 << 20
	MaxRequestBytes    = 16 << 20
	MaxBatchEvents     = 1000
	MaxBatchDeliveries = 100_000
	// MaxBatchLabels counts each label once for each delivery, as they are stored.
	MaxBatchLabels = 500_000
	maxLabels      = 20
)

// Event types that Recapito itself publishes.
const (
	TypeTest              = "webhook.test"
	TypeDeadLetter        = "webhook.dead_letter"
	TypeEndpointDisabled  = "webhook.endpoint_disabled"
	TypeEndpointFailing   = "webhook.endpoint_failing"
	TypeEndpointRecovered = "webhook.endpoint_recovered"
)

// NoticeTypes are the types that an endpoint gets only by naming them.
var NoticeTypes = []string{TypeDeadLetter, TypeEndpointDisabled, TypeEndpointFailing, TypeEndpointRecovered}

// EventPrefix starts every event id that Recapito makes.
const EventPrefix = "evt_"

// IsNotice reports whether eventType is one of NoticeTypes.
func IsNotice(eventType string) bool {
	return slices.ContainsFunc(NoticeTypes, func(notice string) bool { return strings.EqualFold(eventType, notice) })
}

// Event is something that happened in a tenant.
type Event struct {
	Key            ID
	Tenant         string
	OwnID          string // the publisher's id for it, if any
	Type           string
	Data           []byte
	Labels         map[string]string
	IdempotencyKey string
	OrderingKey    string
	DeliverAt      time.Time
	IsTest         bool
	Digest         []byte // tells a repeat from other content under the same key
	Trace          string // the W3C traceparent of its publish, while tracing is on
	StoredSize     int    // of Data, which is not always loaded
	Revision       int64  // of the tenant's settings that it was matched against
	NoticeOf       ID     // the key of the event whose dead letter it tells of
	RecalledAt     time.Time
	ErasedAt       time.Time
	Damage         error // why its stored row cannot be read
}

// NewEvent checks what a publisher sent and gives it a key.
func NewEvent(tenant string, in wire.NewEvent) (*Event, error) {
	if err := cmp.Or(checkType(in.Type), checkData(in.Data), checkLabels(in.Labels),
		CheckText("idempotencyKey", in.IdempotencyKey, maxNameBytes),
		CheckText("orderingKey", in.OrderingKey, maxNameBytes)); err != nil {
		return nil, err
	}
	if in.ID != "" {
		if err := CheckID("id", in.ID); err != nil {
			return nil, err
		}
	}
	return &Event{
		Key: NewID(), Tenant: tenant, OwnID: in.ID, Type: in.Type, Data: in.Data, Labels: in.Labels,
		IdempotencyKey: in.IdempotencyKey, OrderingKey: in.OrderingKey, DeliverAt: CeilMilli(in.DeliverAt.Std()),
	}, nil
}

func checkType(eventType string) error {
	if strings.Contains(eventType, "*") {
		return Invalid("type", "holds *, which only an endpoint's patterns may; name one type")
	}
	return CheckName("type", eventType)
}

func checkData(data []byte) error {
	if len(data) == 0 {
		return Invalid("data", "is required; send {} if there is nothing to say")
	}
	if len(data) > MaxDataBytes {
		return TooLarge("data", "is %d bytes; the limit is 1 MiB, so send a link to the rest", len(data))
	}
	return checkDepth("data", data, maxDepth)
}

func checkLabels(labels map[string]string) error {
	if len(labels) > maxLabels {
		return Invalid("labels", "has %d entries; the limit is %d", len(labels), maxLabels)
	}
	for name, value := range labels {
		if strings.Contains(name, ":") {
			return Invalid("labels", "the name %.40q holds a colon, which parts name from value in filters; remove it", name)
		}
		if err := cmp.Or(CheckName("labels (a name)", name), CheckText("labels."+name, value, maxNameBytes)); err != nil {
			return err
		}
	}
	return nil
}

// CeilMilli rounds up to the precision that is stored, so that no wait is cut short.
func CeilMilli(t time.Time) time.Time {
	return t.Add(time.Millisecond - 1).Truncate(time.Millisecond)
}

// PublicID is the id that publishers and receivers know.
func (e *Event) PublicID() string {
	if e.OwnID != "" {
		return e.OwnID
	}
	return e.Key.Prefixed(EventPrefix)
}

// IsRecalled reports whether e must never be sent again. An erased event is recalled too.
func (e *Event) IsRecalled() bool { return !e.RecalledAt.IsZero() }

// IsErased reports whether e has lost its data and labels.
func (e *Event) IsErased() bool { return !e.ErasedAt.IsZero() }

// Fingerprint sets the Digest of an event that has a publisher's key. BatchSize is that of a batch
// under one key, and otherwise zero.
func (e *Event) Fingerprint(batchSize int) {
	if e.OwnID == "" && e.IdempotencyKey == "" {
		return
	}
	hash := sha256.New()
	fmt.Fprintf(hash, "%s\n%s\n%s\n%s\n%d\n%d\n", e.Type, e.OwnID, e.OrderingKey, EncodeLabels(e.Labels), e.DeliverAt.UnixMilli(), batchSize)
	hash.Write(e.Data)
	e.Digest = hash.Sum(nil)
}

// View is e as the API shows it.
func (e *Event) View() wire.Event {
	labels := e.Labels
	if labels == nil {
		labels = map[string]string{}
	}
	return wire.Event{
		ID: e.PublicID(), Type: e.Type, Data: e.Data, Labels: labels,
		IdempotencyKey: e.IdempotencyKey, OrderingKey: e.OrderingKey, DeliverAt: wire.Time(e.DeliverAt),
		TenantID: e.Tenant, IsTest: e.IsTest, CreatedAt: wire.Time(e.Key.Time()), RecalledAt: wire.Time(e.RecalledAt), ErasedAt: wire.Time(e.ErasedAt),
	}
}
