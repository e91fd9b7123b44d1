package main

import (
	"cmp"
	"embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/recapito-dev/recapito/internal/stack"
)

//go:embed bullmq/package.json bullmq/sender.js
var baselineFiles embed.FS

// scenario is work that both senders can do.
type scenario struct {
	name string
	load
	delay time.Duration
	// inFlight is BullMQ's concurrency and the endpoint's maxConcurrency. Zero is 100, Recapito's default.
	inFlight int
	noise    int // events for an endpoint that never answers, published first
	cloud    bool
}

var scenarios = []scenario{
	{name: "single", events: 30_000},
	{name: "spread", events: 30_000, tenants: 1000},
	{name: "fanout", events: 3000, fanout: 10},
	{name: "batch", events: 30_000, batch: 100, connections: 4},
	{name: "large", events: 3000, size: 64 << 10},
	{name: "slow", events: 20_000, delay: 100 * time.Millisecond, inFlight: 1000},
	{name: "latency", events: 1000, rate: 100},
	{name: "neighbour", events: 500, rate: 100, inFlight: 1000, noise: 2000},
	{name: "cloud", events: 30_000, tenants: 200, connections: 256, delay: 50 * time.Millisecond, inFlight: 1000, cloud: true},
	{name: "cloud-single", events: 30_000, cloud: true},
	{name: "cloud-latency", events: 1000, rate: 100, cloud: true},
}

func besideBullMQ() {
	install := must(stack.New())
	defer install.Close()
	check(os.CopyFS(install.Dir, baselineFiles))
	npm := exec.Command(must(stack.Find("npm", "npm")), "install", "--silent")
	npm.Dir, npm.Stderr = filepath.Join(install.Dir, "bullmq"), os.Stderr
	check(npm.Run())

	header("Scenario", "BullMQ", "Recapito", "Times better", "Lowest and highest round", "Memory, MB")
	for _, s := range scenarios {
		if skipped(s.name) {
			continue
		}
		var theirs, ours, ratios []float64
		var theirMB, ourMB []int
		for range *rounds {
			a, aMB := s.measure(func(r *rig) { s.startBullMQ(r, filepath.Join(npm.Dir, "sender.js")) })
			b, bMB := s.measure(s.startRecapito)
			theirs, ours, theirMB, ourMB = append(theirs, a), append(ours, b), append(theirMB, aMB), append(ourMB, bMB)
			if s.rate > 0 {
				a, b = b, a
			}
			ratios = append(ratios, b/a)
		}
		figure := "%.0f/s"
		if s.rate > 0 {
			figure = "p99 %.1f ms"
		}
		row("`%s` | "+figure+" | "+figure+" | %.1f | %.1f, %.1f | %d, against %d",
			s.name, median(theirs), median(ours), median(ratios), percentile(ratios, 0), percentile(ratios, 100), median(ourMB), median(theirMB))
	}
}

// measure returns deliveries a second, or for a paced load its p99 in milliseconds.
func (s scenario) measure(start func(*rig)) (figure float64, peakMB int) {
	inCloud = s.cloud
	r := newRig().withStores()
	inCloud = false
	defer r.close()
	r.sink.delay = s.delay
	start(r)
	r.run(load{events: 5000 / cmp.Or(s.fanout, 1), fanout: s.fanout, tenants: s.tenants})
	if s.noise > 0 {
		r.flood("tenant0", s.noise)
	}
	result := r.run(s.load)
	if s.rate > 0 {
		return milliseconds(result.p99), r.peakMB()
	}
	return result.perSecond, r.peakMB()
}

func (s scenario) startRecapito(r *rig) {
	r.withRecapito(1)
	for tenant := range cmp.Or(s.tenants, 1) {
		for i := range cmp.Or(s.fanout, 1) {
			r.endpoint(fmt.Sprint("tenant", tenant), fmt.Sprint(r.sink.url, "/", i), fmt.Sprint(`"maxConcurrency":`, cmp.Or(s.inFlight, 100)))
		}
		r.endpoint(fmt.Sprint("tenant", tenant), r.sink.url+"/hang", wantsNoise)
	}
}

func (s scenario) startBullMQ(r *rig, script string) {
	address := stack.FreeAddress()
	port := func(address string) string { return strings.Split(address, ":")[1] }
	settings := stack.Settings{
		"$DATABASE_URL": r.database, "$REDIS_PORT": port(r.redisAddress), "$PORT": port(address), "$SINK": r.sink.url,
		"$FANOUT": strconv.Itoa(cmp.Or(s.fanout, 1)), "$CONCURRENCY": strconv.Itoa(cmp.Or(s.inFlight, 100)),
	}
	for _, role := range []string{"worker", "api"} {
		cmd := exec.Command(must(stack.Find("node", "nodejs")), script, role)
		cmd.Env = settings.Environment()
		r.senders = append(r.senders, must(r.Start(cmd)))
	}
	check(r.senders[1].AwaitPort(address))
	r.url = "http://" + address
}
