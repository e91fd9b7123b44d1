package console

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// window is a stretch of time that the overview can show, as columns of some periods each.
type window struct {
	Name, Label      string
	period           time.Duration
	columns, periods int
}

var windows = []window{
	{"1h", "Last hour", time.Minute, 60, 1},
	{"24h", "24 hours", time.Hour, 24, 1},
	{"7d", "7 days", time.Hour, 56, 3},
}

func (w window) step() time.Duration { return w.period * time.Duration(w.periods) }

func (w window) start(now time.Time) time.Time {
	return now.Truncate(w.step()).Add(-time.Duration(w.columns-1) * w.step())
}

// counts is the attempts of one column, or of the whole window.
type counts map[webhook.Series]int

func (c counts) Succeeded() int { return c[webhook.SeriesSucceeded] }

func (c counts) Attempts() int {
	return c.Succeeded() + c[webhook.SeriesFailed] + c[webhook.SeriesDead]
}

func (c counts) SuccessRate() *float64 {
	if c.Attempts() == 0 {
		return nil
	}
	return new(float64(c.Succeeded()) / float64(c.Attempts()))
}

// latency returns the bound, in milliseconds, within which that share of the attempts ended.
func (c counts) latency(share float64) int64 {
	seen := 0
	for bucket, bound := range webhook.LatencyBounds {
		if seen += c[webhook.Series(bucket)]; float64(seen) >= share*float64(c.Attempts()) {
			return bound
		}
	}
	return slices.Max(webhook.LatencyBounds)
}

// chart is stacked columns in a box of 100 by 100.
type chart struct {
	Title       string
	Legend      []layer
	Ticks       []string // from the top
	Columns     []column
	Start, Half wire.Time
}

type layer struct {
	Class, Label string
	value        func(counts) float64
}

type column struct {
	X, Width float64
	Tooltip  string
	Blocks   []block
}

type block struct {
	Class     string
	Y, Height float64
}

// charts returns the window's totals, and its charts of outcomes and of response times.
func charts(w window, start time.Time, counters map[webhook.Counter]int) (counts, []chart) {
	total, columns := counts{}, make([]counts, w.columns)
	for i := range columns {
		columns[i] = counts{}
	}
	for counter, count := range counters {
		if i := int(time.UnixMilli(counter.StartsAt).Sub(start) / w.step()); i < len(columns) {
			columns[i][counter.Series] += count
			total[counter.Series] += count
		}
	}
	count := func(series webhook.Series) func(counts) float64 {
		return func(c counts) float64 { return float64(c[series]) }
	}
	outcomes := chart{Title: "Attempts by outcome", Legend: []layer{
		{"good", "Succeeded", count(webhook.SeriesSucceeded)},
		{"warn", "Failed, to be retried", count(webhook.SeriesFailed)},
		{"bad", "Dead letter", count(webhook.SeriesDead)},
	}}
	outcomes.draw(w, start, columns, true, humanize.Comma)
	latencies := chart{Title: "Response time", Legend: []layer{
		{"pale", "95% within", func(c counts) float64 { return float64(c.latency(0.95)) }},
		{"accent", "Half within", func(c counts) float64 { return float64(c.latency(0.5)) }},
	}}
	latencies.draw(w, start, columns, false, millis)
	return total, []chart{outcomes, latencies}
}

// draw stacks the layers, or else puts each in front of the one before.
func (c *chart) draw(w window, start time.Time, columns []counts, stacked bool, format func(int64) string) {
	c.Start, c.Half = wire.Time(start), wire.Time(start.Add(w.step()*time.Duration(w.columns/2)))
	width, highest := 100/float64(len(columns)), 0.0
	for i, counts := range columns {
		if counts.Attempts() == 0 {
			continue
		}
		col := column{X: (float64(i) + 0.12) * width, Width: 0.76 * width}
		tooltip, base := []string{start.Add(time.Duration(i) * w.step()).UTC().Format("2 Jan 15:04 UTC")}, 0.0
		for _, l := range c.Legend {
			value := l.value(counts)
			col.Blocks, highest = append(col.Blocks, block{Class: l.Class, Y: base + value, Height: value}), max(highest, base+value)
			if tooltip = append(tooltip, fmt.Sprintf("%s: %s", l.Label, format(int64(value)))); stacked {
				base += value
			}
		}
		col.Tooltip = strings.Join(tooltip, "\n")
		c.Columns = append(c.Columns, col)
	}
	top := roundTop(highest)
	c.Ticks = []string{format(int64(top)), format(int64(top / 2)), "0"}
	for _, col := range c.Columns {
		for i, b := range col.Blocks {
			col.Blocks[i].Y, col.Blocks[i].Height = 100-100*b.Y/top, 100*b.Height/top
		}
	}
}

// roundTop returns a round number, no less than value, whose half is whole.
func roundTop(value float64) float64 {
	unit := math.Pow(10, math.Floor(math.Log10(max(value, 1))))
	return max(2, 2*unit*math.Ceil(value/(2*unit)))
}
