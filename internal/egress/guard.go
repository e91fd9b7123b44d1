// Package egress makes the outbound requests: it guards their addresses, authenticates them and
// bounds what is read back.
package egress

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"

	"github.com/recapito-dev/recapito/internal/webhook"
)

var (
	errBlocked        = errors.New("the URL guard refuses it")
	errBlockedAddress = fmt.Errorf("the host resolves to a private or special address: %w", errBlocked)
)

func prefixes(cidrs ...string) (list []netip.Prefix) {
	for _, cidr := range cidrs {
		list = append(list, netip.MustParsePrefix(cidr))
	}
	return list
}

// The special ranges follow IANA's special-purpose address registries. Of IPv6, only global unicast is public.
var (
	specialRanges = prefixes(
		"0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.0.0.0/24",
		"192.0.2.0/24", "192.88.99.0/24", "192.168.0.0/16", "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24", "224.0.0.0/3",
		"168.63.129.16/32", // Azure's host services
		"2001::/23", "2001:db8::/32", "2002::/16", "3fff::/20")
	globalUnicast = netip.MustParsePrefix("2000::/3")
	nat64         = netip.MustParsePrefix("64:ff9b::/96")
	// AWS keeps its IPv6 metadata service in a private range, where --dev would open it.
	awsServices = netip.MustParsePrefix("fd00:ec2::/32")
)

// Guard keeps webhooks away from the network that Recapito runs in.
type Guard struct {
	AllowNetworks []netip.Prefix
	AllowHTTP     bool
	// Dev allows http, loopback and private networks.
	Dev bool
}

// Allows reports whether addr may be connected to.
func (g Guard) Allows(addr netip.Addr) bool {
	addr = addr.WithZone("").Unmap()
	if nat64.Contains(addr) {
		addr = netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	contains := func(p netip.Prefix) bool { return p.Contains(addr) }
	if slices.ContainsFunc(g.AllowNetworks, contains) || g.Dev && (addr.IsLoopback() || addr.IsPrivate()) && !contains(awsServices) {
		return true
	}
	return (addr.Is4() || contains(globalUnicast)) && !slices.ContainsFunc(specialRanges, contains)
}

// Some resolvers read 2130706433, 0x7f.1 and 127.1 as addresses. No real top-level domain looks like that.
var endsInNumber = regexp.MustCompile(`(?i)(^|\.)(\d+|0x[0-9a-f]*)\.?$`)

// CheckURL refuses what can be refused without a lookup. Names are checked as they are connected to.
func (g Guard) CheckURL(field string, target *url.URL) error {
	host := target.Hostname()
	addr, err := netip.ParseAddr(host)
	switch {
	case err == nil && !g.Allows(addr):
		return webhook.Blocked(field, host+" is a private or special address; use a public one", ", or start Recapito with RECAPITO_ALLOW_NETWORKS or --dev")
	case err != nil && endsInNumber.MatchString(host):
		return webhook.Blocked(field, host+" is neither a name nor an address in the usual form, such as 93.184.215.14", "")
	case !g.allowsScheme(target.Scheme):
		return webhook.Blocked(field, "must start with https://", ", unless Recapito is started with RECAPITO_ALLOW_HTTP or --dev")
	}
	return nil
}

func (g Guard) allowsScheme(scheme string) bool { return scheme == "https" || g.AllowHTTP || g.Dev }

// checkResolved takes an address with its port.
func (g Guard) checkResolved(address string) error {
	target, err := netip.ParseAddrPort(address)
	if err != nil || !g.Allows(target.Addr()) {
		return errBlockedAddress
	}
	return nil
}
