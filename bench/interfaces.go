package main

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/wire"
)

// The SDKs run from their source, so the benchmark must start in the repository's root.
const (
	nodeClient = `const { Recapito } = await import(process.argv[1] + "/typescript/src/index.ts"), { readFileSync } = await import("node:fs");
const env = process.env, recapito = new Recapito({ url: env.RECAPITO_URL, key: env.RECAPITO_ADMIN_KEY, tenant: env.RECAPITO_TENANT });
const read = () => readFileSync(process.argv[2], "utf8").trim().split("\n").map((line) => JSON.parse(line));
`
	pythonClient = `import json, os, sys
sys.dont_write_bytecode, sys.path[0] = True, sys.argv[1] + "/python/src"
from recapito import Recapito
recapito = Recapito(os.environ["RECAPITO_URL"], os.environ["RECAPITO_ADMIN_KEY"], tenant=os.environ["RECAPITO_TENANT"])
events = [json.loads(line) for line in open(sys.argv[2])]
`
)

// task is work of a given size through one interface. It prepares, and returns what to time.
type task struct {
	name    string
	size    int
	prepare func(r *rig, tenant string, size int) (timed func())
}

// eventFile writes events as JSON Lines.
func (r *rig) eventFile(events int) string {
	line := bytes.TrimSuffix(load{}.appendEvent(nil, 0, "", orderFields(1024)), []byte(","))
	path := filepath.Join(r.Dir, rand.Text()+".jsonl")
	check(os.WriteFile(path, bytes.Repeat(append(line, '\n'), events), 0o600))
	return path
}

func (r *rig) runToEnd(tenant string, args ...string) {
	if p := r.command(tenant, args...); p.ExitCode() != 0 {
		log.Panicf("%s failed: %.2000s", args[0], p.Output())
	}
}

// program is a command line, given the path of a file of events.
type program func(file string) []string

func cli(args ...string) program {
	return func(string) []string { return append([]string{binary}, args...) }
}

func node(script string) program {
	return func(file string) []string {
		return []string{"node", "--input-type=module", "-e", nodeClient + script, must(filepath.Abs("sdk")), file}
	}
}

func python(script string) program {
	return func(file string) []string {
		return []string{"python3", "-c", pythonClient + script, must(filepath.Abs("sdk")), file}
	}
}

func publishingWith(run program) func(*rig, string, int) func() {
	return func(r *rig, tenant string, size int) func() {
		r.endpoint(tenant, r.sink.url)
		file := r.eventFile(size)
		return func() { r.runToEnd(tenant, run(file)...) }
	}
}

// onDeadLetters runs a program for a tenant whose endpoint "down" has that many, and is off.
func onDeadLetters(run program) func(*rig, string, int) func() {
	return func(r *rig, tenant string, size int) func() {
		r.endpoint(tenant, r.sink.url+"/fail", wantsNoise, `"id":"down","retryDelaysMs":[]`)
		r.flood(tenant, size)
		await("the dead letters", func() bool { return must(r.api(tenant).Endpoint(ctx, "down")).Backlog == 0 })
		must(r.api(tenant).ToggleEndpoint(ctx, "down"))
		return func() { r.runToEnd(tenant, run(os.DevNull)...) }
	}
}

func consolePages(r *rig, tenant string, endpoints int) func() {
	for i := range endpoints {
		r.endpoint(tenant, r.sink.url, wantsNoise, fmt.Sprintf(`"id":"e%d"`, i))
	}
	r.flood(tenant, 20)
	var paths []string
	for _, page := range []string{"/", "/endpoints", "/endpoints/e0", "/deliveries", "/events", "/dead-letter"} {
		paths = append(paths, "/console"+page+"?tenant="+tenant)
	}
	return func() { r.slowest(tenant, paths) }
}

var tasks = []task{
	{"Publish in turn: Go client", 100, func(r *rig, tenant string, size int) func() {
		r.endpoint(tenant, r.sink.url)
		event := wire.NewEvent{Type: "bench.0", Data: []byte("{" + orderFields(1024) + "}")}
		return func() {
			for range size {
				must(r.api(tenant).Publish(ctx, event))
			}
		}
	}},
	{"Publish in turn: Node.js", 100, publishingWith(node("for (const event of read()) await recapito.publishEvent(event);"))},
	{"Publish in turn: Python", 100, publishingWith(python("for event in events: recapito.publish_event(event)"))},
	{"Publish in batches: Node.js", 3000, publishingWith(node("for (const events = read(); events.length; ) await recapito.publishBatch({ events: events.splice(0, 1000) });"))},
	{"Publish in batches: Python", 3000, publishingWith(python(`for i in range(0, len(events), 1000): recapito.publish_batch({"events": events[i:i + 1000]})`))},
	{"Publish in batches: `send --file`", 3000, publishingWith(func(file string) []string { return []string{binary, "send", "--file", file} })},
	{"Relay and deliver", 3000, func(r *rig, _ string, size int) func() {
		r.endpoint("tenant0", r.sink.url)
		a := r.application()
		return func() { defer a.close(); a.drain(size, 1, 1) }
	}},
	{"List deliveries: command line", 2000, onDeadLetters(cli("deliveries", "list", "--limit", "0", "--json"))},
	{"List deliveries: Node.js", 2000, onDeadLetters(node("await Array.fromAsync(recapito.listDeliveries());"))},
	{"List deliveries: Python", 2000, onDeadLetters(python("list(recapito.list_deliveries())"))},
	{"Recover: command line", 2000, onDeadLetters(cli("endpoints", "recover", "down"))},
	{"Replay in bulk: command line", 2000, onDeadLetters(cli("deliveries", "replay", "--all"))},
	{"Erase in bulk: command line", 2000, onDeadLetters(cli("events", "erase", "--all", "--type", "noise.event"))},
	{"Load six console pages three times; the size is in endpoints", 20, consolePages},
}

func interfaces() {
	header("Work", "Usual size", "Takes", "At ten times that")
	for _, t := range tasks {
		if skipped(t.name) {
			continue
		}
		took := func(size int) time.Duration {
			r := newRig().withStores().withRecapito(1)
			defer r.close()
			timed := t.prepare(r, "user", size)
			started := time.Now()
			timed()
			return time.Since(started)
		}
		row("%s | %d | %.2f s | %.2f s", t.name, t.size, took(t.size).Seconds(), took(10*t.size).Seconds())
	}
}

func copying() {
	header("Deliveries copied", "Takes", "Memory, MB")
	for _, deliveries := range []int{30_000, 300_000} {
		func() {
			r := newRig().withStores()
			defer r.close()
			folder := filepath.Join(r.Dir, "data")
			server := must(r.Recapito(binary, "serve", stack.Settings{"DATA_DIR": folder}))
			r.url = server.URL
			r.endpoint("tenant0", r.sink.url)
			r.run(load{events: deliveries, batch: 100, connections: 4})
			server.Stop()
			started, peak := time.Now(), 0
			p := r.command("", binary, "copy", "--from", folder, "--database-url", r.database, "--encryption-key", stack.EncryptionKey)
			await("the copy", func() bool { peak = max(peak, stack.PeakMB(p.PID())); return p.Output() != "" })
			if p.ExitCode() != 0 {
				log.Panic(p.Output())
			}
			row("%d | %.1f s | %d", deliveries, time.Since(started).Seconds(), peak)
		}()
	}
}
