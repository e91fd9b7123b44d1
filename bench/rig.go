package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os/exec"
	"strings"
	"time"

	"github.com/recapito-dev/recapito/client"
	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/wire"
)

var ctx = context.Background()

// rig is a sender under test, with fresh stores and a sink.
type rig struct {
	*stack.Stack
	postgres     *stack.Postgres
	redis        *stack.Redis
	database     string
	redisAddress string
	url          string
	senders      []*stack.Process // the workers, then the API
	sink         *sink
	stopPollers  func()
}

func newRig() *rig { return &rig{Stack: must(stack.New()), sink: newSink(), stopPollers: func() {}} }

func (r *rig) close() {
	r.stopPollers()
	r.Close()
	r.sink.close()
}

func (r *rig) withStores() *rig {
	r.postgres, r.redis = must(r.Postgres()), must(r.Redis())
	r.database, r.redisAddress = must(r.postgres.NewDatabase()), r.redis.Address
	if inCloud {
		r.moveStoresAway()
	}
	return r
}

func (r *rig) stores() stack.Settings {
	return stack.Settings{"DATABASE_URL": r.database, "REDIS_URL": "redis://" + r.redisAddress}
}

// withRecapito starts workers and an API process, at default settings but for those given.
func (r *rig) withRecapito(workers int, settings ...stack.Settings) *rig {
	all := r.stores().With(settings...)
	for range workers {
		r.senders = append(r.senders, must(r.Recapito(binary, "worker", all)).Process)
	}
	api := must(r.Recapito(binary, "api", all))
	r.senders, r.url = append(r.senders, api.Process), api.URL
	return r
}

// command starts a program that calls the API as the admin.
func (r *rig) command(tenant string, args ...string) *stack.Process {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env = stack.Settings{"URL": r.url, "ADMIN_KEY": stack.AdminKey, "TENANT": tenant}.Environment()
	return must(r.Start(cmd))
}

func (r *rig) api(tenant string) *client.Client {
	return &client.Client{URL: r.url, Key: stack.AdminKey, Tenant: tenant}
}

// endpoint creates one that wants the load's events. Settings are JSON members.
func (r *rig) endpoint(tenant, url string, settings ...string) wire.Endpoint {
	in := wire.EndpointInput{URL: url, Events: []string{"bench.*"}}
	check(json.Unmarshal(fmt.Appendf(nil, "{%s}", strings.Join(settings, ",")), &in))
	return must(r.api(tenant).CreateEndpoint(ctx, in))
}

// flood publishes small events of the type noise.event, as fast as they are accepted.
func (r *rig) flood(tenant string, count int) {
	r.publish(load{events: count, size: 100, batch: min(count, 1000), connections: 2, tenant: tenant, eventType: "noise.event"}, newTally(count, 1))
}

const wantsNoise = `"events":["noise.event"]`

func (r *rig) peakMB() (total int) {
	for _, p := range r.senders {
		total += stack.PeakMB(p.PID())
	}
	return total
}

func cpuTime(pids ...int) (total time.Duration) {
	for _, pid := range pids {
		total += stack.CPUTime(pid)
	}
	return total
}

func await(what string, done func() bool) {
	for deadline := time.Now().Add(15 * time.Minute); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			log.Panic("waited in vain for ", what)
		}
	}
}
