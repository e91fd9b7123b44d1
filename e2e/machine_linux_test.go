package e2e

import (
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/wire"
)

// These tests give the server a machine that lacks something.

// deployAfter starts a server from a shell that has first run script.
func deployAfter(t *testing.T, settings stack.Settings, script string, launcher ...string) *deployment {
	d := deploy(t, settings)
	require.Zero(t, d.Stop())
	d.Launcher = slices.Concat(launcher, []string{"sh", "-ec", script + `; exec "$0" "$@"`})
	require.NoError(t, d.Start())
	return d
}

// withOwnMounts lets a script cover up files for the server alone.
var withOwnMounts = []string{"unshare", "--map-root-user", "--mount"}

func TestAWorkerFitsItsLimitOnOpenFiles(t *testing.T) {
	t.Parallel()
	const endpoints, each = 10, 60
	d := deployAfter(t, nil, "ulimit -n 256")
	var tenants []*tenant
	for range endpoints {
		tn := d.tenant(t)
		tn.endpoint(newSink(t, func(http.ResponseWriter, hit) { time.Sleep(time.Second) }).URL, oneAttempt, longTimeout, `"id":"slow"`)
		tn.flood(each)
		tenants = append(tenants, tn)
	}
	for _, tn := range tenants {
		tn.drained("slow")
		require.Equal(t, each, len(tn.log(wire.DeliveryQuery{Status: wire.Succeeded})))
	}
	require.Regexp(t, `open_files=25\d concurrency=14\d`, d.Output())
	require.NotContains(t, d.Output(), "too many open files")
}

func TestRunningOutOfFilesSpendsNoAttempt(t *testing.T) {
	t.Parallel()
	d, s := deploy(t, nil), newSink(t)
	tn := d.tenant(t)
	// Each store's connections are opened first, so that only the attempts go short.
	warm := d.tenant(t)
	warm.endpoint(newSink(t).URL, `"id":"warm"`)
	warm.flood(2000)
	warm.drained("warm")
	tn.endpoint(s.URL, oneAttempt)
	tn.endpoint(s.URL, oneAttempt, oauthVia(newSink(t, issueTokens(3600))), `"profile":"fire"`)
	tn.endpoint(strings.Replace(s.URL, "127.0.0.1", "localhost", 1), oneAttempt)

	var usual unix.Rlimit
	require.NoError(t, unix.Prlimit(d.PID(), unix.RLIMIT_NOFILE, nil, &usual))
	require.NoError(t, unix.Prlimit(d.PID(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 3, Max: usual.Max}, nil))
	deliveries := tn.publish("a", "1").Deliveries
	eventually(t, "an attempt to go short", func() bool { return strings.Contains(d.Output(), "socket: too many open files") })
	time.Sleep(2 * time.Second) // some more tries
	require.NoError(t, unix.Prlimit(d.PID(), unix.RLIMIT_NOFILE, &usual, nil))
	for _, ref := range deliveries {
		require.Equal(t, 1, tn.ends(ref.ID, wire.Succeeded).Attempt)
	}
	require.Len(t, s.got(), 3)
}

func TestAFrozenWorkerSpendsNoAttempt(t *testing.T) {
	t.Parallel()
	d, s := deploy(t, nil), heldSink(t)
	tn := d.tenant(t)
	tn.endpoint(s.URL, oneAttempt, `"timeoutMs":3000`)
	id := tn.send()
	s.await(1)
	require.NoError(t, d.Signal(syscall.SIGSTOP))
	time.Sleep(6 * time.Second)
	require.NoError(t, d.Signal(syscall.SIGCONT))
	eventually(t, "it to be sent again, or to end", func() bool { return len(s.got()) > 1 || !tn.delivery(id).Status.Unfinished() })
	s.open()
	require.Equal(t, 1, tn.ends(id, wire.Succeeded).Attempt)
}

func TestAFilterKnowsTimeZonesOnAMachineWithoutThem(t *testing.T) {
	t.Parallel()
	d := deployAfter(t, stack.Settings{"$GOROOT": t.TempDir(), "$ZONEINFO": ""},
		`for zones in /usr/share/zoneinfo /usr/share/lib/zoneinfo /usr/lib/locale/TZ /etc/zoneinfo; do [ ! -d $zones ] || mount -t tmpfs none $zones; done`,
		withOwnMounts...)
	tn := d.tenant(t)
	tn.endpoint(newSink(t).URL, `"filter":"timestamp(data).getHours('Europe/Madrid') == 14"`)
	require.Len(t, tn.publish("a", `"2027-07-01T12:00:00Z"`).Deliveries, 1)
	require.Empty(t, tn.publish("a", `"2027-01-01T12:00:00Z"`).Deliveries)
}

func TestTheGuardIsBlamedOnlyIfANameHasNoAllowedAddress(t *testing.T) {
	t.Parallel()
	hosts := writeFile(t, "hosts", "127.0.0.2 mixed.test blocked.test\n127.0.0.1 mixed.test\n127.0.0.3 blocked.test\n")
	d := deployAfter(t, stack.Settings{"DEV": "false", "ALLOW_HTTP": "true", "ALLOW_NETWORKS": "127.0.0.1", "$GODEBUG": "netdns=go"},
		"mount --bind '"+hosts+"' /etc/hosts", withOwnMounts...)
	up, down := newSink(t), newSink(t)
	down.Close()
	attempt := func(url, host string) wire.Delivery {
		tn := d.tenant(t)
		tn.endpoint(strings.Replace(url, "127.0.0.1", host, 1), longWait)
		return tn.attempted(tn.send(), 1)
	}
	require.Equal(t, wire.Succeeded, attempt(up.URL, "mixed.test").Status)
	require.Equal(t, wire.BlockedURL, *attempt(up.URL, "blocked.test").ErrorCode)
	for _, scheme := range []string{"http", "https"} {
		failed := attempt(strings.Replace(down.URL, "http", scheme, 1), "mixed.test")
		require.Equal(t, wire.Network, *failed.ErrorCode)
		require.Equal(t, wire.Retrying, failed.Status)
		require.Contains(t, *failed.ErrorMessage, "connection refused")
	}
}
