package store

import (
	"context"
	"slices"

	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// A job lists the rows that match when it is asked for, and works on those alone, however the others change meanwhile.

const (
	// StepRows is how many rows one step of a job works on.
	StepRows = 500
	// partsPerWrite bounds the memory that listing takes, and how long it keeps SQLite's writer.
	partsPerWrite = 40
)

// Item is a delivery, or with its tenant an event.
type Item struct {
	ID     webhook.ID
	Tenant string
}

// Part is the items of one step.
type Part struct {
	Items  []Item
	number int
	isLast bool
}

// IDs returns the items' ids.
func (p Part) IDs() []webhook.ID {
	ids := make([]webhook.ID, len(p.Items))
	for i, item := range p.Items {
		ids[i] = item.ID
	}
	return ids
}

// packItems writes each as its id, the length of its tenant in a byte, and that tenant.
func packItems(items []Item) (packed []byte) {
	for _, item := range items {
		packed = append(append(append(packed, item.ID[:]...), byte(len(item.Tenant))), item.Tenant...)
	}
	return packed
}

func unpackItems(packed []byte) (items []Item) {
	const head = len(webhook.ID{}) + 1
	for len(packed) >= head {
		end := min(head+int(packed[head-1]), len(packed))
		items, packed = append(items, Item{webhook.ID(packed), string(packed[head:end])}), packed[end:]
	}
	return items
}

// selection is a query for the id and the tenant of each of a job's items. A job that stops deliveries starts with the newest:
// from the oldest it would only follow the workers, and each cancel would let the next of an ordering group go.
func (s *Jobs) selection(ctx context.Context, job *Job, sorted bool) (db.Statement, error) {
	order := ""
	if sorted {
		if order = "ORDER BY 1"; job.stopsDeliveries() {
			order += " DESC"
		}
	}
	if job.IsOfEvents() {
		var where conditions
		from, key := eventsMatching(&where, job.Filter, "")
		where.add(map[wire.JobKind]string{wire.RecallJob: "e.recalled_at IS NULL", wire.EraseEventsJob: "e.erased_at IS NULL"}[job.Kind])
		return db.Query("SELECT "+key+", e.tenant FROM "+from+where.clause()+" "+order, where.args...), nil
	}
	f := job.Filter
	f.Allowing = job.Kind
	deliveries, err := s.log.selecting(ctx, f, "")
	deliveries.SQL = "SELECT id, '' FROM (" + deliveries.SQL + ") matching " + order
	return deliveries, err
}

// CountItems sets the total of a job that only counts.
func (s *Jobs) CountItems(ctx context.Context, job *Job) error {
	matching, err := s.selection(ctx, job, false)
	if err != nil {
		return err
	}
	matching.SQL = "SELECT count(*) FROM (" + matching.SQL + ") counted"
	return s.db.Browse(ctx, "count a job's rows", matching.Into(&job.Total))
}

// ListItems stores the parts of a job, from one reading of the rows, and sets its total.
func (s *Jobs) ListItems(ctx context.Context, job *Job) error {
	matching, err := s.selection(ctx, job, true)
	if err != nil {
		return err
	}
	ctx = db.FenceContext(ctx, nil) // parts without their job do nothing, so they must not spend an idempotency key
	var items []Item
	listed := 0
	flush := func() error {
		var parts []Part
		for chunk := range slices.Chunk(items, StepRows) {
			parts, listed = append(parts, Part{Items: chunk, number: listed / StepRows}), listed+len(chunk)
		}
		items = items[:0]
		return s.db.Write(ctx, "store a job's rows", db.Bulk("INSERT INTO job_items (job_id, part, items) SELECT * FROM input",
			db.IDs("job_id", parts, func(Part) webhook.ID { return job.ID }),
			db.Numbers("part", parts, func(p Part) int { return p.number }),
			db.Blobs("items", parts, func(p Part) []byte { return packItems(p.Items) })))
	}
	err = s.db.Browse(ctx, "list a job's rows", matching.Each(func(scan db.Scanner) error {
		var item Item
		if err := scan(&item.ID, &item.Tenant); err != nil {
			return err
		}
		if items = append(items, item); len(items) < partsPerWrite*StepRows {
			return nil
		}
		return flush()
	}))
	if err == nil {
		err = flush()
	}
	job.Listed, job.Total = true, job.Done+listed
	return err
}

// ListStep is the first step of a job that was stored without its parts, in the commit of its cause.
func (s *Jobs) ListStep(ctx context.Context, job *Job) error {
	if err := s.db.Write(ctx, "drop an interrupted list", db.Query("DELETE FROM job_items WHERE job_id = $1", job.ID)); err != nil {
		return err
	}
	if err := s.ListItems(ctx, job); err != nil {
		return err
	}
	return s.db.Write(ctx, "note that a job is listed", db.Query("UPDATE jobs SET listed = true, total = $2 WHERE id = $1", job.ID, job.Total))
}

// NextPart returns a part without items if none is left.
func (s *Jobs) NextPart(ctx context.Context, job *Job) (part Part, err error) {
	var packed []byte
	part.isLast = true
	err = s.db.Read(ctx, "load a job's next rows", db.Query(`SELECT part, items, (SELECT 1 FROM job_items later WHERE job_id = $1 AND later.part > j.part LIMIT 1) IS NULL
		FROM job_items j WHERE job_id = $1 ORDER BY part LIMIT 1`, job.ID).Into(&part.number, &packed, &part.isLast))
	part.Items = unpackItems(packed)
	return part, err
}

// inPart is inStep for a part. The items that work leaves stay for the next step.
func (s *Jobs) inPart(ctx context.Context, job *Job, part Part, work func(db.Runner) (done int, left []Item, err error)) error {
	step := Step{Job: job, Reached: job.Filter.After}
	return s.inStep(ctx, &step, func(run db.Runner) (int, error) {
		done, left, err := work(run)
		if err != nil {
			return 0, err
		}
		step.Passed, step.Last = len(part.Items)-done-len(left), part.isLast && len(left) == 0
		if len(left) > 0 {
			return done, run(ctx, db.Query("UPDATE job_items SET items = $3 WHERE job_id = $1 AND part = $2", job.ID, part.number, packItems(left)))
		}
		return done, run(ctx, db.Query("DELETE FROM job_items WHERE job_id = $1 AND part = $2", job.ID, part.number))
	})
}
