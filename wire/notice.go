package wire

// DeadLetterNotice is the data of a webhook.dead_letter event.
type DeadLetterNotice struct {
	TenantID     string     `json:"tenantId"`
	DeliveryID   string     `json:"deliveryId"`
	EndpointID   string     `json:"endpointId"`
	EventID      string     `json:"eventId"`
	Event        string     `json:"event"`
	Attempt      int        `json:"attempt"`
	StatusCode   *int       `json:"statusCode"`
	ErrorCode    *ErrorCode `json:"errorCode"`
	ErrorMessage *string    `json:"errorMessage"`
}

// EndpointDisabledNotice is the data of a webhook.endpoint_disabled event.
type EndpointDisabledNotice struct {
	TenantID   string `json:"tenantId"`
	EndpointID string `json:"endpointId"`
	URL        string `json:"url"`
	Reason     string `json:"reason"`
}

// OutageNotice is the data of a webhook.endpoint_failing or a webhook.endpoint_recovered event.
type OutageNotice struct {
	TenantID     string `json:"tenantId"`
	EndpointID   string `json:"endpointId"`
	URL          string `json:"url"`
	FailingSince Time   `json:"failingSince"`
	LastError
	// Waiting counts its unfinished deliveries, and DeadLetters those that are unresolved.
	Waiting     int `json:"waiting"`
	DeadLetters int `json:"deadLetters"`
}

// LastError is how an endpoint's last failed attempt ended.
type LastError struct {
	StatusCode   *int       `json:"statusCode"`
	ErrorCode    *ErrorCode `json:"errorCode"`
	ErrorMessage *string    `json:"errorMessage"`
}
