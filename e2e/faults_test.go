//go:build real

package e2e

import (
	"bytes"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/internal/stack"
)

// fault breaks something, and returns the moment from which recovery is timed: when it was mended, or else when it struck.
type fault struct {
	name   string
	strike func(*round) time.Time
	// within is how soon after that moment delivery must be back at full speed.
	within time.Duration
	// mayDouble allows attempts that were in flight to be made again.
	mayDouble bool
	// mayRefuse allows publishes to fail meanwhile.
	mayRefuse bool
	// deploy is nil for plain stores.
	deploy func(t *testing.T, workers int) *split
}

var faults = slices.Concat(crashFaults, networkFaults)

var crashFaults = []fault{
	{name: "worker killed", within: 20 * time.Second, mayDouble: true, strike: func(r *round) time.Time {
		r.workers[r.random.IntN(len(r.workers))].Kill()
		return r.endure()
	}},
	{name: "leader frozen", within: 20 * time.Second, mayDouble: true, strike: func(r *round) time.Time {
		r.must(r.workers[0].Signal(syscall.SIGSTOP))
		r.awaitLog(r.t, "a worker died")
		r.must(r.workers[0].Signal(syscall.SIGCONT))
		return time.Now()
	}},
	{name: "API killed between commit and enqueue", within: 15 * time.Second, mayRefuse: true, strike: func(r *round) time.Time {
		// Its notifications cannot leave, so what it commits now is known only to the database.
		r.redisDo("ACL", "SETUSER", "default", "-publish")
		r.pause()
		r.Kill()
		r.redisDo("ACL", "SETUSER", "default", "+publish")
		killed := time.Now()
		r.must(r.Start())
		return killed
	}},
	{name: "rolling restart", within: 10 * time.Second, mayRefuse: true, strike: func(r *round) time.Time {
		for _, server := range append(r.workers, r.Server) {
			require.Zero(r.t, server.Stop())
			r.must(server.Start())
			r.pause()
		}
		return time.Now()
	}},
	{name: "Redis down", within: 10 * time.Second, strike: func(r *round) time.Time {
		r.Redis.Kill()
		r.outage()
		r.tenant.call("GET", "/readyz", "").is(200)
		r.must(r.Redis.Start())
		return time.Now()
	}},
	{name: "Redis frozen", within: 10 * time.Second, strike: func(r *round) time.Time {
		r.must(r.Redis.Signal(syscall.SIGSTOP))
		r.outage()
		r.must(r.Redis.Signal(syscall.SIGCONT))
		return time.Now()
	}},
	{name: "Redis full", within: 10 * time.Second, strike: func(r *round) time.Time {
		r.redisDo("CONFIG", "SET", "maxmemory", "1")
		r.outage()
		r.redisDo("CONFIG", "SET", "maxmemory", "0")
		return time.Now()
	}},
	{name: "Redis flushed", within: 10 * time.Second, strike: func(r *round) time.Time {
		r.redisDo("FLUSHALL")
		return time.Now()
	}},
	{name: "Redis restarted empty", within: 10 * time.Second, strike: func(r *round) time.Time {
		r.must(r.Redis.RestartEmpty())
		return time.Now()
	}},
	{name: "Sentinel failover", within: 20 * time.Second,
		deploy: func(t *testing.T, workers int) *split {
			return deploySplit(t, workers, nil, (*stack.Stack).RedisSentinel)
		},
		strike: func(r *round) time.Time {
			r.Redis.Kill()
			return time.Now()
		}},
	{name: "PostgreSQL killed", within: 15 * time.Second, mayDouble: true, mayRefuse: true, strike: func(r *round) time.Time {
		r.must(r.postgres.Crash())
		refused := r.tenant.call("POST", "/webhooks/events", `{"type":"unwanted","data":1}`).is(503)
		require.NotEmpty(r.t, refused.header.Get("Retry-After"))
		r.tenant.call("GET", "/readyz", "").is(503)
		r.outage()
		r.must(r.postgres.Start())
		return time.Now()
	}},
}

// A cut connection goes silent and stays open. No cut is ever mended: the processes must get round it by themselves.
var networkFaults = []fault{
	cut("leader cut from PostgreSQL", func(r *round) { r.links[0].postgres.CutAll() }),
	cut("worker cut from PostgreSQL", func(r *round) { r.links[1].postgres.CutAll() }),
	cut("leader cut from Redis", func(r *round) { r.links[0].redis.CutAll() }),
	cut("leader cut in the middle of its writes", func(r *round) {
		r.links[0].postgres.CutWhere(beforeCommit)
		r.awaitLog(r.t, "ended database sessions")
	}),
	cut("worker cut in the middle of its writes, and killed", func(r *round) {
		r.links[1].postgres.CutWhere(beforeCommit)
		time.Sleep(2 * time.Second)
		r.workers[1].Kill()
	}),
	cut("every open Redis connection cut", func(r *round) {
		for _, l := range r.links {
			l.redis.CutOpen()
		}
	}),
	cut("every open PostgreSQL connection cut", func(r *round) {
		for _, l := range r.links {
			l.postgres.CutOpen()
		}
	}),
	{name: "connections cut at random bytes", within: 20 * time.Second, mayDouble: true, mayRefuse: true, deploy: deployProxied, strike: func(r *round) time.Time {
		for range 12 {
			l := r.links[r.random.IntN(len(r.links))]
			[]*stack.Proxy{l.postgres, l.redis}[r.random.IntN(2)].CutWhere(onceAtByte(r.random.IntN(5000)))
			r.pause()
		}
		return r.endure()
	}},
	{name: "idle, then every connection cut", within: 20 * time.Second, mayDouble: true, mayRefuse: true, deploy: deployProxied, strike: func(r *round) time.Time {
		r.publishing.Lock()
		time.Sleep(*chaosOutage)
		for _, l := range r.links {
			l.postgres.CutOpen()
			l.redis.CutOpen()
		}
		r.publishing.Unlock()
		return r.endure()
	}},
	{name: "the database's name leads to a standby", within: 20 * time.Second, mayDouble: true, mayRefuse: true, deploy: deployProxied, strike: func(r *round) time.Time {
		standby := must(r.postgres.Standby())(r.t)
		for _, l := range r.links {
			l.postgres.Redirect(standby.Address)
		}
		r.pause()
		for _, l := range r.links {
			l.postgres.Point(r.postgres.Address)
		}
		for range 20 {
			r.tenant.publish("unwanted", "1")
		}
		return r.endure()
	}},
	{name: "pooler restarted", within: 20 * time.Second, mayDouble: true, mayRefuse: true, deploy: deployPooled, strike: func(r *round) time.Time {
		require.Equal(r.t, 1, strings.Count(r.logs(), "this process now leads"))
		r.pooler.Kill()
		r.pause()
		r.must(r.pooler.Start())
		return r.endure()
	}},
}

func cut(name string, strike func(*round)) fault {
	return fault{name: name, within: 20 * time.Second, mayDouble: true, mayRefuse: true, deploy: deployProxied, strike: func(r *round) time.Time {
		struck := time.Now()
		strike(r)
		r.endure()
		return struck
	}}
}

// beforeCommit lets three statements of a pipeline through. In a write those are BEGIN, its settings and its first
// change, so its locks stay held.
func beforeCommit(chunk []byte, toServer bool) int {
	const execute = "E\x00\x00\x00\x09\x00\x00\x00\x00\x00"
	if parts := bytes.SplitN(chunk, []byte(execute), 4); toServer && len(parts) > 1 {
		return len(chunk) - len(parts[len(parts)-1])
	}
	return len(chunk)
}

func onceAtByte(offset int) func([]byte, bool) int {
	return func(chunk []byte, _ bool) int {
		if offset -= len(chunk); offset < 0 && offset+len(chunk) >= 0 {
			return offset + len(chunk)
		}
		return len(chunk)
	}
}
