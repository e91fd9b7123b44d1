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
	smallJobs, largeJobs := small.bulkRates(), large.bulkRates()
	for i, name := range []string{"Bulk replay", "Backfill", "Retention"} {
		row("%s, rows a second | %.0f | %.0f", name, smallJobs[i], largeJobs[i])
	}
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
		"eventId=own-70000", "until=" + wire.Time(deep).String(), "since=" + wire.Time(deep).String(),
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
	others := []string{"/webhooks/events", "/webhooks/events?" + cursor, "/webhooks/events/own-70000", "/webhooks/endpoints", "/webhooks/endpoints/old-3/deliveries", "/tenants"}
	var pages []string
	for _, page := range []string{"/?window=7d", "/deliveries?status=succeeded", "/deliveries?id=own-70000", "/dead-letter?"} {
		pages = append(pages, "/console"+page, "/console"+page+"&tenant=tenant0")
	}
	return []pageGroup{
		{"lists with one filter", "tenant0", append(others, single...)},
		{"lists with two filters", "tenant0", pairs},
		{"lists over all tenants", "*", single},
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
	timed := func(start func() (wire.Job, error)) float64 {
		started := time.Now()
		job := must(start())
		await("the job", func() bool { job = must(api.Job(ctx, job.ID)); return job.Status != wire.JobRunning })
		return float64(job.Done) / time.Since(started).Seconds()
	}
	rows := r.number("SELECT count(*) FROM deliveries")
	oldest := time.Now().Add(-historyDays * 24 * time.Hour)
	stretch := time.Duration(float64(historyDays*24*time.Hour) * min(0.9, 100_000/float64(rows))) // about 100,000 rows
	replay := timed(func() (wire.Job, error) { return api.ReplayAll(ctx, wire.Selection{}) })
	late := r.endpoint("tenant0", r.sink.url, `"events":["*"],"isActive":false`)
	backfill := timed(func() (wire.Job, error) {
		return api.Backfill(ctx, late.ID, wire.Backfill{Since: wire.Time(oldest.Add(stretch)), Until: wire.Time(oldest.Add(2 * stretch))})
	})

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
	return []float64{replay, backfill, float64(old) / time.Since(started).Seconds()}
}
