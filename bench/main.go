// Command bench measures Recapito from outside, on servers that it starts on loopback, and prints
// the tables of docs/performance.md. It needs Linux, PostgreSQL, Redis and Node.js.
//
//	go run ./bench [-rounds N] [suite[/case]]...
package main

import (
	"cmp"
	"flag"
	"fmt"
	"log"
	"slices"
	"strings"
	"time"

	"github.com/recapito-dev/recapito/internal/stack"
)

var (
	rounds     = flag.Int("rounds", 3, "runs of each comparison; the median is shown")
	storedRows = flag.Int("stored", 5_000_000, "deliveries in the large database")

	binary string
	// only is the case to run, or empty for all of the suite's.
	only string
)

type suite struct {
	name string
	run  func()
}

var suites = []suite{
	{"bullmq", besideBullMQ}, {"features", features}, {"receivers", receivers}, {"isolation", isolation}, {"floods", floods}, {"limits", limits},
	{"backlog", backlog}, {"embedded", embedded}, {"workers", scaleOut}, {"stored", stored}, {"outbox", outbox}, {"copy", copying},
	{"cloud-features", cloud(features)}, {"interfaces", cloud(interfaces)}, {"retries", spreadRetries}, {"repeats", cloud(repeatedKey)},
	{"costs", cloud(costs)}, {"steady", cloud(steady)},
}

func main() {
	log.SetFlags(0)
	flag.StringVar(&binary, "binary", "", "measure this build of recapito, and not the working tree")
	flag.Parse()
	build := must(stack.New())
	defer build.Close()
	if binary == "" {
		binary = must(build.Build())
	}
	wanted := flag.Args()
	if len(wanted) == 0 {
		for _, s := range suites {
			wanted = append(wanted, s.name)
		}
	}
	for _, name := range wanted {
		name, only, _ = strings.Cut(name, "/")
		i := slices.IndexFunc(suites, func(s suite) bool { return s.name == name })
		if i < 0 {
			log.Panicf("there is no suite %q", name)
		}
		fmt.Printf("\n## %s\n\n", name)
		suites[i].run()
	}
}

func skipped(name string) bool { return only != "" && !strings.Contains(name, only) }

// check panics, so that the deferred calls still end every server.
func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func header(titles ...string) {
	fmt.Printf("| %s |\n|%s\n", strings.Join(titles, " | "), strings.Repeat(" --- |", len(titles)))
}

func row(format string, args ...any) { fmt.Printf("| "+format+" |\n", args...) }

func percentile[T cmp.Ordered](values []T, percent int) T {
	return slices.Sorted(slices.Values(values))[min(len(values)*percent/100, len(values)-1)]
}

func median[T cmp.Ordered](values []T) T { return percentile(values, 50) }

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
