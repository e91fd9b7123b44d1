package webhook

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/recapito-dev/recapito/wire"
)

const (
	maxPEMBytes = 64 << 10
	// maxKeyBytes is enough for RSA with 8,192 bits. A larger key would take seconds to check, and to use.
	maxKeyBytes = 7 << 10
)

// settleTLS checks an endpoint's TLS settings, and puts the stored key back in place of a mask. No error quotes them.
func settleTLS(s *wire.EndpointSettings, stored wire.EndpointSettings) (err error) {
	t, before := ValueOr(s.TLS, wire.TLSSettings{}), ValueOr(stored.TLS, wire.TLSSettings{})
	secure := func(url string) bool { return strings.HasPrefix(strings.ToLower(url), "https:") }
	tokenMoved := s.Auth.TokenURL != "" && (stored.Auth == nil || !sameOrigin(s.Auth.TokenURL, stored.Auth.TokenURL))
	switch masked := t.ClientKey == wire.Mask; {
	case strings.TrimSpace(t.CA+t.ClientCert+t.ClientKey) == "":
		s.TLS = nil
		return nil
	case s.Kind == wire.KindPoll:
		return errNotForPolls("tls")
	case !secure(s.URL) && !secure(s.Auth.TokenURL):
		return Invalid("tls", "needs a url that starts with https://")
	case masked && before.ClientKey == "":
		return errNothingMasked("tls.clientKey")
	case masked && (tokenMoved || !sameOrigin(s.URL, stored.URL)):
		return errMaskMoved("tls.clientKey")
	case masked:
		t.ClientKey = before.ClientKey
	}
	s.TLS = &t
	authorities, caErr := readCertificates("tls.ca", &t.CA)
	chain, chainErr := readCertificates("tls.clientCert", &t.ClientCert)
	if err := errors.Join(caErr, cmp.Or(chainErr, settleClientKey(&t))); err != nil {
		return err
	}
	t.CAExpiresAt, t.ClientCertExpiresAt = expiry(authorities, slices.MaxFunc), expiry(chain, slices.MinFunc)
	// One that has expired since it was saved must not lock the endpoint's other settings.
	return errors.Join(checkExpiry("tls.ca", t.CAExpiresAt, t.CA != before.CA), checkExpiry("tls.clientCert", t.ClientCertExpiresAt, t.ClientCert != before.ClientCert))
}

func expiry(certificates []*x509.Certificate, pick func([]*x509.Certificate, func(a, b *x509.Certificate) int) *x509.Certificate) wire.Time {
	if len(certificates) == 0 {
		return wire.Time{}
	}
	return wire.Time(pick(certificates, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }).NotAfter)
}

func checkExpiry(field string, expiresAt wire.Time, isNew bool) error {
	if isNew && !expiresAt.IsZero() && time.Now().After(expiresAt.Std()) {
		return Invalid(field, "expired at %v; get a new certificate", expiresAt)
	}
	return nil
}

var pemBlock = regexp.MustCompile(`(?s)-----BEGIN ([A-Z0-9 ]+)-----(.*?)-----END [A-Z0-9 ]+-----`)

// readPEM goes by the markers alone, since pasting indents lines, joins them, or spells their ends as \n.
func readPEM(field, text string) (blocks []*pem.Block, err error) {
	if len(text) > maxPEMBytes {
		return nil, Invalid(field, "is %d bytes; the limit is 64 KiB", len(text))
	}
	for _, match := range pemBlock.FindAllStringSubmatch(strings.NewReplacer(`\n`, " ", `\r`, " ").Replace(text), -1) {
		if strings.Contains(match[1], "ENCRYPTED") || strings.Contains(match[2], "Proc-Type:") {
			return nil, Invalid(field, "is encrypted with a password; remove that with: openssl pkey -in KEY_FILE")
		}
		content, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(match[2]), ""))
		if err != nil {
			return nil, Invalid(field, "is damaged: the text between its BEGIN and END lines is not base64")
		}
		blocks = append(blocks, &pem.Block{Type: match[1], Bytes: content})
	}
	if len(blocks) != strings.Count(text, "-----BEGIN") || len(blocks) == 0 && strings.TrimSpace(text) != "" {
		return nil, Invalid(field, "must be the text of a PEM file, from its -----BEGIN line to its -----END line; convert DER or PKCS #12 with openssl")
	}
	return blocks, nil
}

// readCertificates rewrites text as clean PEM.
func readCertificates(field string, text *string) (certificates []*x509.Certificate, err error) {
	if strings.Contains(*text, "PRIVATE KEY") {
		return nil, Invalid(field, "holds a private key, which would be shown; put the key in tls.clientKey alone")
	}
	blocks, err := readPEM(field, *text)
	var clean []byte
	for i, block := range blocks {
		if block.Type != "CERTIFICATE" {
			return nil, Invalid(field, "holds a %.40s, which is not a certificate", block.Type)
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, Invalid(field, "certificate %d cannot be read: %v", i+1, err)
		}
		certificates, clean = append(certificates, certificate), append(clean, pem.EncodeToMemory(block)...)
	}
	*text = string(clean)
	return certificates, err
}

func settleClientKey(t *wire.TLSSettings) error {
	blocks, err := readPEM("tls.clientKey", t.ClientKey)
	i := slices.IndexFunc(blocks, func(block *pem.Block) bool { return strings.HasSuffix(block.Type, "PRIVATE KEY") })
	switch {
	case err != nil:
		return err
	case len(blocks) == 0 && t.ClientCert == "":
		t.ClientKey = ""
		return nil
	case i < 0:
		return Invalid("tls.clientKey", "must hold the private key of tls.clientCert")
	case t.ClientCert == "":
		return Invalid("tls.clientCert", "is required with tls.clientKey")
	}
	if t.ClientKey = string(pem.EncodeToMemory(blocks[i])); len(t.ClientKey) > maxKeyBytes {
		return Invalid("tls.clientKey", "is too large; an RSA key may have up to 8,192 bits")
	}
	if _, err := tls.X509KeyPair([]byte(t.ClientCert), []byte(t.ClientKey)); err != nil {
		return Invalid("tls.clientKey", "cannot be used with the first certificate of tls.clientCert: %s", strings.TrimPrefix(err.Error(), "tls: "))
	}
	return nil
}

// expiryWarning is how long before a certificate expires its owner is told.
const expiryWarning = 30 * 24 * time.Hour

// Expiry is the end of an endpoint's certificate.
type Expiry struct {
	Certificate string
	At          wire.Time
	Passed      bool
}

// ExpiringCertificate returns the first of the settings' certificates to expire, if it is time to replace it.
func ExpiringCertificate(t *wire.TLSSettings) (first *Expiry) {
	if t == nil {
		return nil
	}
	for _, e := range []Expiry{{Certificate: "client certificate", At: t.ClientCertExpiresAt}, {Certificate: "authority", At: t.CAExpiresAt}} {
		left := time.Until(e.At.Std())
		if e.Passed = left < 0; !e.At.IsZero() && left < expiryWarning && (first == nil || e.At.Std().Before(first.At.Std())) {
			first = &e
		}
	}
	return first
}
