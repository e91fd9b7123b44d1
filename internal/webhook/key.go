package webhook

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/recapito-dev/recapito/wire"
)

// KeyPrefix starts the id of every tenant key.
const KeyPrefix = "key_"

// Key is a tenant key, a platform key or a portal link. Only its hash is kept.
type Key struct {
	ID     ID
	Tenant string
	Name   string
	Hash   [sha256.Size]byte
	Scopes []wire.Scope
	// EndpointID is the one endpoint that it may poll, if that is its scope.
	EndpointID string
	ExpiresAt  time.Time
}

// HashKey needs no salt or stretching, because keys are long and random.
func HashKey(token string) [sha256.Size]byte { return sha256.Sum256([]byte(token)) }

// CheckToken accepts a key that someone else chose.
func CheckToken(field, token string) error {
	if len(token) < MinSecretLength || len(token) > maxNameBytes || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return Invalid(field, "must be %d to %d ASCII characters, without spaces or line breaks", MinSecretLength, maxNameBytes)
	}
	return nil
}

// NewKey makes a tenant key, and returns it with the token that opens it.
func NewKey(tenant string, in wire.NewKey) (key Key, token string, err error) {
	if token = in.Key; token == "" {
		token = "mc_live_" + rand.Text() + rand.Text()[:14]
	}
	err = errors.Join(CheckName("name", in.Name), CheckToken("key", token))
	if len(in.Scopes) == 0 {
		err = errors.Join(err, Invalid("scopes", "is required; choose from %s", strings.Trim(fmt.Sprint(wire.Scopes), "[]")))
	}
	key = Key{ID: NewID(), Tenant: tenant, Name: in.Name, Hash: HashKey(token), EndpointID: strings.TrimSpace(in.EndpointID)}
	allowed := append(slices.Clone(wire.Scopes), wire.ScopePoll)
	if key.IsPlatform() {
		allowed = append(slices.Clone(wire.Scopes), wire.ScopeEventTypes, wire.ScopeMetrics)
	}
	for _, named := range in.Scopes {
		scope, unknown := Choose("scopes", named, allowed...)
		if unknown != nil && (named == wire.ScopeEventTypes || named == wire.ScopeMetrics) {
			unknown = Invalid("scopes", "%s is for a platform key; make one with X-Tenant-Id: *", named)
		}
		if err = errors.Join(err, unknown); !slices.Contains(key.Scopes, scope) {
			key.Scopes = append(key.Scopes, scope)
		}
	}
	return key, token, errors.Join(err, key.checkEndpoint())
}

// IsPlatform reports whether k has its scopes in whichever tenant a call names.
func (k *Key) IsPlatform() bool { return k.Tenant == AllTenants }

func (k *Key) checkEndpoint() error {
	switch polls := slices.Contains(k.Scopes, wire.ScopePoll); {
	case polls && len(k.Scopes) > 1:
		return Invalid("scopes", "%s is for one endpoint, so it stands alone; make another key for the rest", wire.ScopePoll)
	case polls && k.EndpointID == "":
		return Invalid("endpointId", "is required with the scope %s", wire.ScopePoll)
	case polls:
		return CheckID("endpointId", k.EndpointID)
	case k.EndpointID != "":
		return Invalid("endpointId", "goes only with the scope %s; any other holds for the whole tenant", wire.ScopePoll)
	}
	return nil
}

// Allows reports whether k has scope.
func (k *Key) Allows(scope wire.Scope) bool {
	return slices.Contains(k.Scopes, scope) || (scope == wire.ScopeRead || scope == wire.ScopePoll) && slices.Contains(k.Scopes, wire.ScopeManage)
}

// View is k as the API shows it.
func (k *Key) View() wire.Key {
	return wire.Key{
		ID: k.ID.Prefixed(KeyPrefix), TenantID: k.Tenant, Name: k.Name, Scopes: k.Scopes, EndpointID: k.EndpointID,
		CreatedAt: wire.Time(k.ID.Time()), ExpiresAt: wire.Time(k.ExpiresAt),
	}
}
