package wire

// Poll asks for a poll endpoint's due deliveries.
type Poll struct {
	Max    *int `json:"max,omitzero" doc:"1 to 1,000; by default 100. Take no more than you can handle within the endpoint's timeoutMs."`
	WaitMs int  `json:"waitMs,omitzero" doc:"How long to wait if none is due, up to 60,000; by default not at all."`
}

// PollAnswer has the oldest delivery first.
type PollAnswer struct {
	Data []Polled `json:"data"`
}

// Polled is the request that an attempt would have sent.
type Polled struct {
	DeliveryID string            `json:"deliveryId"`
	Headers    map[string]string `json:"headers"`
	Body       string            `json:"body" doc:"The text that is signed."`
}

// Ack says that polled deliveries have been handled.
type Ack struct {
	DeliveryIDs []string `json:"deliveryIds" doc:"Up to 1,000."`
}

// Acked has each id of an Ack in one of its lists.
type Acked struct {
	Acknowledged []string `json:"acknowledged" doc:"These have succeeded, now or before."`
	Ignored      []string `json:"ignored" doc:"These had timed out, were never polled, or are not this endpoint's."`
}
