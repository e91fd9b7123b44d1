// Package signing has the schemes by which a webhook is signed, with HMAC-SHA256 or ed25519.
package signing

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Message is what is signed.
type Message struct {
	DeliveryID, EventID, EventType string
	Body                           []byte
}

// Scheme is one way to derive a key and to write the headers.
type Scheme struct {
	// standard says that it follows Standard Webhooks: it takes ed25519 keys, and its HMAC secrets are base64.
	standard bool
	// sign gets the current key first and, during a rotation, the previous one second.
	sign func(h http.Header, m Message, timestamp string, keys []material)
}

// The schemes of the profiles.
var (
	MailingCore = Scheme{false, signMailingCore}
	Fire        = Scheme{false, signFire}
	Standard    = Scheme{true, func(h http.Header, m Message, timestamp string, keys []material) {
		signStandard(h, "webhook", m.DeliveryID, timestamp, m.Body, keys)
	}}
	Svix = Scheme{true, func(h http.Header, m Message, timestamp string, keys []material) {
		signStandard(h, "svix", m.EventID, timestamp, m.Body, keys)
	}}
)

// TakesEd25519 reports whether the scheme has a form for such signatures.
func (s Scheme) TakesEd25519() bool { return s.standard }

// Check says why the scheme cannot sign with key, if it cannot.
func (s Scheme) Check(key Key) error {
	_, err := s.open(key)
	return err
}

// Sign adds the signature's headers to h. It passes by a key that it cannot use, if there is another.
func (s Scheme) Sign(h http.Header, m Message, keys []Key, now time.Time) (err error) {
	var usable []material
	for _, key := range keys {
		var opened material
		if opened, err = s.open(key); err == nil {
			usable = append(usable, opened)
		}
	}
	if len(usable) == 0 {
		return err
	}
	s.sign(h, m, strconv.FormatInt(now.Unix(), 10), usable)
	return nil
}

func mac(key []byte, prefix string, body []byte) []byte {
	h := hmac.New(sha256.New, key)
	h.Write([]byte(prefix + "."))
	h.Write(body)
	return h.Sum(nil)
}

// Header names are set as receivers' docs spell them, and not in Go's canonical form.

func signMailingCore(h http.Header, m Message, timestamp string, keys []material) {
	signature := append(append(make([]byte, 0, 160), "t="...), timestamp...)
	for _, key := range keys {
		signature = hex.AppendEncode(append(signature, ",v1="...), mac(key.hmac, timestamp, m.Body))
	}
	h["X-MailingCore-Signature"] = []string{string(signature)}
	h["X-MailingCore-Event"] = []string{m.EventType}
	h["X-MailingCore-Delivery-Id"] = []string{m.DeliveryID}
}

func signFire(h http.Header, m Message, timestamp string, keys []material) {
	signature := func(key material) []string {
		return []string{"v1=" + hex.EncodeToString(mac(key.hmac, timestamp, m.Body))}
	}
	h["X-Fire-Timestamp"] = []string{timestamp}
	h["X-Fire-Signature"] = signature(keys[len(keys)-1])
	if len(keys) > 1 {
		h["X-Fire-Signature-Next"] = signature(keys[0])
	}
}

func signStandard(h http.Header, brand, id, timestamp string, body []byte, keys []material) {
	var signatures []string
	for _, key := range keys {
		if key.ed25519 == nil {
			signatures = append(signatures, "v1,"+base64.StdEncoding.EncodeToString(mac(key.hmac, id+"."+timestamp, body)))
		} else {
			signed := slices.Concat([]byte(id+"."+timestamp+"."), body)
			signatures = append(signatures, "v1a,"+base64.StdEncoding.EncodeToString(ed25519.Sign(key.ed25519, signed)))
		}
	}
	h[brand+"-id"] = []string{id}
	h[brand+"-timestamp"] = []string{timestamp}
	h[brand+"-signature"] = []string{strings.Join(signatures, " ")}
}
