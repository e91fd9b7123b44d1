package main

import (
	_ "embed"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/jackc/pgx/v5"

	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

//go:embed history.sql
var historySQL string

const historyDays = 20

func (r *rig) number(sql string) (n int64) {
	conn := must(pgx.Connect(ctx, r.database+"&search_path=recapito"))
	defer conn.Close(ctx)
	check(conn.QueryRow(ctx, sql).Scan(&n))
	return n
}

// rigWithHistory writes the rows with SQL, since publishing them would take much longer.
func rigWithHistory(deliveries int) *rig {
	r := newRig().withStores().withRecapito(1)
	for i := range 20 {
		r.endpoint([]string{"tenant0", "tenant1"}[i/19], r.sink.url, fmt.Sprintf(`"id":"old-%d","events":["none"]`, i))
	}
	r.endpoint("tenant0", r.sink.url)
	started := time.Now().Add(-historyDays * 24 * time.Hour)
	check(stack.Exec(ctx, r.database, strings.NewReplacer(":rows", strconv.Itoa(deliveries), ":start", fmt.Sprint(started.UnixMilli()),
		":step", fmt.Sprint((historyDays-1)*24*3600*1000/deliveries)).Replace(historySQL)))
	check(stack.Exec(ctx, r.database, "VACUUM ANALYZE"))
	check(stack.Exec(ctx, r.database, "CHECKPOINT"))
	return r
}

func stored() {
	small, large := rigWithHistory(100_000), rigWithHistory(*storedRows)
	defer small.close()
	defer large.close()
	header("Stored deliveries", "100,000", humanize.Comma(int64(*storedRows)))
	var smallRates, largeRates []float64
	for range *rounds {
		smallRates = append(smallRates, small.measure(load{events: featureEvents}).perSecond)
		largeRates = append(largeRates, large.measure(load{events: featureEvents}).perSecond)
	}
	row("Deliveries a second | %.0f | %.0f", median(smallRates), median(largeRates))
	for _, group := range pageGroups() {
		a, _ := small.slowest(group.tenant, group.paths)
		b, path := large.slowest(group.tenant, group.paths)
		row("The slowest of %d %s | %.0f ms | %.0f ms, `%s`", len(group.paths), group.name, milliseconds(a), milliseconds(b), path)
	}
	const behind = 1_000_000
	large.endpoint("tenant0", large.sink.url, wantsNoise, `"id":"held"`, `"rateLimit":1`)
	large.flood("tenant0", behind)
	var successes []string
	for _, filter := range []string{"", "&endpointId=held", "&event=type.1", "&label=store:7"} {
		successes = append(successes, "/webhooks/deliveries?status=succeeded"+filter)
	}
	ofOne, _ := large.slowest("tenant0", successes)
	ofAll, _ := large.slowest("*", successes)
	row("The slowest of 8 lists of successes, behind %s that wait | | %.0f ms", humanize.Comma(behind), milliseconds(max(ofOne, ofAll)))
	large.cancelBesideANeighbour()
	smallJobs, largeJobs := small.bulkRates(), large.bulkRates()
	for i, name := range []string{"Bulk retry", "Bulk cancel", "Bulk replay", "Backfill", "Bulk recall", "Bulk erase", "Retention"} {
		row("%s, rows a second | %.0f | %.0f", name, smallJobs[i], largeJobs[i])
	}
}

// timeJob returns its rows a second, from the call on.
func (r *rig) timeJob(job func() (wire.Job, error)) float64 {
	started, api := time.Now(), r.api("*")
	latest := must(job())
	await("the job", func() bool { latest = must(api.Job(ctx, latest.ID)); return latest.Status != wire.JobRunning })
	return float64(latest.Done) / time.Since(started).Seconds()
}

func (r *rig) cancelBesideANeighbour() {
	r.endpoint("neighbour", r.sink.url)
	steady := load{events: 1000, rate: 100, tenant: "neighbour"}
	before, memory, rate := r.run(steady), r.peakMB(), make(chan float64)
	go func() {
		rate <- r.timeJob(func() (wire.Job, error) { return r.api("tenant0").CancelAll(ctx, wire.Selection{EndpointID: "held"}) })
	}()
	during := r.run(steady)
	row("Cancelling those, rows a second | | %.0f", <-rate)
	row("Another tenant's p99, before and meanwhile | | %.0f, %.0f ms", milliseconds(before.p99), milliseconds(during.p99))
	row("The processes' peak memory, before and after | | %d, %d MB", memory, r.peakMB())
}

type pageGroup struct {
	name, tenant string
	paths        []string
}

// pageGroups has each filter with a common value, a rare one and one that never occurs: alone, in pairs, and deep in the log.
func pageGroups() []pageGroup {
	deep := time.Now().Add(-historyDays * 18 * time.Hour)
	cursor := "cursor=" + webhook.FirstIDAt(deep).String()
	filters := []string{
		"", "status=succeeded", "status=dead_letter", "status=cancelled", "status=pending", "event=type.1", "event=rare", "event=never",
		"endpointId=old-3", "endpointId=old-19", "errorCode=HTTP_STATUS", "errorCode=TLS", "label=store:7", "label=account:70", "label=store:never",
		"unresolved=true", "eventId=own-70000", "until=" + wire.Time(deep).String(), "since=" + wire.Time(deep).String(),
	}
	var single, pairs []string
	for i, filter := range filters {
		single = append(single, "/webhooks/deliveries?"+filter, "/webhooks/deliveries?"+cursor+"&"+filter)
		for _, other := range filters[i+1:] {
			if name, _, _ := strings.Cut(filter, "="); filter != "" && !strings.HasPrefix(other, name+"=") {
				pairs = append(pairs, "/webhooks/deliveries?"+filter+"&"+other)
			}
		}
	}
	others := []string{
		"/webhooks/events/own-70000", "/webhooks/endpoints", "/webhooks/endpoints?state=failing", "/webhooks/endpoints/old-3/deliveries", "/webhooks/endpoints/old-3/history", "/tenants",
	}
	var events []string
	for _, eventType := range []string{"", "type.1", "rare", "never"} {
		for _, label := range []string{"", "store:7", "account:70", "store:never"} {
			path := "/webhooks/events?type=" + eventType + "&label=" + label
			events = append(events, path, path+"&"+cursor, path+"&since="+wire.Time(deep).String())
		}
	}
	var pages []string
	for _, page := range []string{"/?window=7d", "/deliveries?status=succeeded", "/deliveries?id=own-70000", "/dead-letter?", "/events?label=store:7"} {
		pages = append(pages, "/console"+page, "/console"+page+"&tenant=tenant0")
	}
	return []pageGroup{
		{"lists with one filter", "tenant0", append(others, single...)},
		{"lists with two filters", "tenant0", pairs},
		{"lists of events", "tenant0", events},
		{"lists over all tenants", "*", append(single, events...)},
		{"console pages", "", append(pages, "/console/endpoints?tenant=tenant0", "/console/endpoints/old-3?tenant=tenant0", "/console/tenants")},
	}
}

// slowest takes the median of three requests for each path.
func (r *rig) slowest(tenant string, paths []string) (longest time.Duration, which string) {
	browser := &http.Client{Jar: must(cookiejar.New(nil))}
	read := func(response *http.Response, err error) {
		defer must(response, err).Body.Close()
		if body := must(io.ReadAll(response.Body)); response.StatusCode != http.StatusOK {
			log.Panicf("%s: %s %.300s", response.Request.URL, response.Status, body)
		}
	}
	read(browser.PostForm(r.url+"/console/sign-in", url.Values{"key": {stack.AdminKey}}))
	for _, path := range paths {
		request := must(http.NewRequestWithContext(ctx, http.MethodGet, r.url+path, nil))
		request.Header = http.Header{"Authorization": {"Bearer " + stack.AdminKey}, "X-Tenant-Id": {tenant}}
		var times []time.Duration
		for range 3 {
			started := time.Now()
			read(browser.Do(request.Clone(ctx)))
			times = append(times, time.Since(started))
		}
		if median(times) > 50*time.Millisecond {
			log.Printf("%s took %v", path, median(times))
		}
		if median(times) > longest {
			longest, which = median(times), path
		}
	}
	return longest, which
}

// bulkRates times bulk work alone: the endpoints are off, so nothing is sent meanwhile.
func (r *rig) bulkRates() []float64 {
	api := r.api("tenant0")
	for i := range 19 {
		must(api.ToggleEndpoint(ctx, fmt.Sprint("old-", i)))
	}
	rows := r.number("SELECT count(*) FROM deliveries")
	oldest := time.Now().Add(-historyDays * 24 * time.Hour)
	stretch := time.Duration(float64(historyDays*24*time.Hour) * min(0.45, 100_000/float64(rows))) // about 100,000 rows
	from := func(stretches time.Duration) wire.Time { return wire.Time(oldest.Add(stretches * stretch)) }
	late := r.endpoint("tenant0", r.sink.url, `"events":["*"],"isActive":false`)
	var rates []float64
	for _, job := range []func() (wire.Job, error){
		func() (wire.Job, error) { return api.RetryAll(ctx, wire.Selection{Status: wire.DeadLetter}) },
		func() (wire.Job, error) { return api.CancelAll(ctx, wire.Selection{Status: wire.Retrying}) },
		func() (wire.Job, error) {
			return api.ReplayAll(ctx, wire.Selection{Status: wire.Cancelled, ErrorCode: wire.HTTPStatus})
		},
		func() (wire.Job, error) {
			return api.Backfill(ctx, late.ID, wire.Backfill{Since: from(1), Until: from(2)})
		},
		func() (wire.Job, error) {
			return api.RecallAll(ctx, wire.EventSelection{Since: from(1), Until: from(2)})
		},
		func() (wire.Job, error) {
			return api.EraseAll(ctx, wire.EventSelection{Since: from(1), Until: from(2)})
		},
	} {
		rates = append(rates, r.timeJob(job))
	}

	for _, p := range r.senders {
		p.Stop()
	}
	retention, cutoff := time.Since(oldest.Add(stretch)).Round(time.Second).String(), webhook.FirstIDAt(oldest.Add(stretch-time.Minute))
	old := r.number(fmt.Sprintf("SELECT count(*) FROM deliveries WHERE id < '%s'", cutoff))
	started := time.Now()
	r.withRecapito(1, stack.Settings{"RETENTION": retention, "DEAD_LETTER_RETENTION": retention})
	// Events go last, and each tenant's oldest first. The few that a replay needs stay.
	await("retention", func() bool {
		time.Sleep(200 * time.Millisecond)
		return r.number(fmt.Sprintf("SELECT count(*) FROM (SELECT 1 FROM events WHERE tenant = 'tenant0' AND key < '%s' LIMIT %d) e", cutoff, old)) < old/20
	})
	return append(rates, float64(old)/time.Since(started).Seconds())
}
