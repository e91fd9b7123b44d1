// Package signing has the schemes by which a webhook is signed with HMAC-SHA256.
package signing

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// SecretPrefix starts a generated secret.
const SecretPrefix = "whsec_"

// Message is what is signed.
type Message struct {
	DeliveryID, EventType string
	Body                  []byte
}

// Scheme is one way to derive a key and to write the headers.
type Scheme struct {
	key func(secret string) ([]byte, error)
	// sign gets the current key first and, during a rotation, the previous one second.
	sign func(h http.Header, m Message, timestamp string, keys [][]byte)
}

// The schemes of the profiles.
var (
	MailingCore = Scheme{keyAsWritten, signMailingCore}
	Fire        = Scheme{keyAsWritten, signFire}
	Standard    = Scheme{keyDecoded, signStandard}
)

// CheckSecret says why the scheme cannot sign with secret, if it cannot.
func (s Scheme) CheckSecret(secret string) error {
	_, err := s.key(secret)
	return err
}

// Sign adds the signature's headers to h. It passes by a secret that it cannot use, if there is another.
func (s Scheme) Sign(h http.Header, m Message, secrets []string, now time.Time) (err error) {
	var keys [][]byte
	for _, secret := range secrets {
		var key []byte
		if key, err = s.key(secret); err == nil {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return err
	}
	s.sign(h, m, strconv.FormatInt(now.Unix(), 10), keys)
	return nil
}

func keyAsWritten(secret string) ([]byte, error) { return []byte(secret), nil }

func keyDecoded(secret string) ([]byte, error) {
	encoded, ok := strings.CutPrefix(secret, SecretPrefix)
	key, err := base64.StdEncoding.DecodeString(encoded)
	if !ok || err != nil {
		return nil, errors.New("the standard profile needs a secret that is whsec_ followed by base64")
	}
	return key, nil
}

func mac(key []byte, prefix string, body []byte) []byte {
	h := hmac.New(sha256.New, key)
	h.Write([]byte(prefix + "."))
	h.Write(body)
	return h.Sum(nil)
}

// Header names are set as receivers' docs spell them, and not in Go's canonical form.

func signMailingCore(h http.Header, m Message, timestamp string, keys [][]byte) {
	signature := append(append(make([]byte, 0, 160), "t="...), timestamp...)
	for _, key := range keys {
		signature = hex.AppendEncode(append(signature, ",v1="...), mac(key, timestamp, m.Body))
	}
	h["X-MailingCore-Signature"] = []string{string(signature)}
	h["X-MailingCore-Event"] = []string{m.EventType}
	h["X-MailingCore-Delivery-Id"] = []string{m.DeliveryID}
}

func signFire(h http.Header, m Message, timestamp string, keys [][]byte) {
	signature := func(key []byte) []string { return []string{"v1=" + hex.EncodeToString(mac(key, timestamp, m.Body))} }
	h["X-Fire-Timestamp"] = []string{timestamp}
	h["X-Fire-Signature"] = signature(keys[len(keys)-1])
	if len(keys) > 1 {
		h["X-Fire-Signature-Next"] = signature(keys[0])
	}
}

func signStandard(h http.Header, m Message, timestamp string, keys [][]byte) {
	id := m.DeliveryID
	var signatures []string
	for _, key := range keys {
		signatures = append(signatures, "v1,"+base64.StdEncoding.EncodeToString(mac(key, id+"."+timestamp, m.Body)))
	}
	h["webhook-id"] = []string{id}
	h["webhook-timestamp"] = []string{timestamp}
	h["webhook-signature"] = []string{strings.Join(signatures, " ")}
}
