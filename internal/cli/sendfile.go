package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/mattn/go-isatty"
	"github.com/schollz/progressbar/v3"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

const batchBytes = 2 << 20

// fileSender sends a JSON Lines file in batches, in bounded memory.
type fileSender struct {
	session *Session
	upload  *upload

	events    []wire.NewEvent
	positions []position
	bytes     int

	accepted position
	summary  fileSummary
}

// fileSummary counts repeats among its events, and their first deliveries among its deliveries.
type fileSummary struct {
	Events     int `json:"events"`
	Deliveries int `json:"deliveries"`
	Repeats    int `json:"repeats"`
}

func sendFile(s *Session, path, salt string) error {
	content, closeFile, err := openToReread(path)
	if err != nil {
		return err
	}
	defer closeFile()
	f := &fileSender{session: s}
	if f.upload, err = findUpload(s, path, io.NewSectionReader(content, 0, content.Size()), salt); err != nil {
		return err
	}
	bar := progressBar(max(content.Size(), 1), progressbar.OptionShowBytes(true))
	err = f.send(io.TeeReader(content, bar), salt)
	_ = bar.Clear()
	if err != nil {
		return fmt.Errorf("%w (%d events before it are accepted; running this again doubles none)", err, f.summary.Events)
	}
	return show(s, f.summary, nil, func(sent fileSummary) [][]string {
		return [][]string{{fmt.Sprintf("Accepted %d events, with %d deliveries. %d were repeats of events sent before, and are not sent again.",
			sent.Events, sent.Deliveries, sent.Repeats)}}
	})
}

// progressBar shows only on a terminal.
func progressBar(total int64, options ...progressbar.Option) *progressbar.ProgressBar {
	return progressbar.NewOptions64(total, append(options, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionShowCount(),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish(),
		progressbar.OptionSetVisibility(isatty.IsTerminal(os.Stderr.Fd())))...)
}

func (f *fileSender) send(content io.Reader, salt string) error {
	for l, err := range lines(content, salt) {
		if err == nil {
			err = f.add(l)
		}
		if err != nil {
			return cmp.Or(f.flush(), err)
		}
		if len(f.events) == webhook.MaxBatchEvents || f.bytes >= batchBytes {
			if err := f.flush(); err != nil {
				return err
			}
		}
	}
	if err := f.flush(); err != nil || f.summary.Events == 0 {
		return err
	}
	return f.upload.note(f.accepted, true)
}

func (f *fileSender) add(l line) error {
	var in wire.NewEvent
	if err := webhook.Decode(l.text, &in); err != nil {
		return fmt.Errorf(`line %d: %w; each line must be one whole event, such as {"type":"order.paid","data":{}}`, l.number, err)
	}
	if _, err := webhook.NewEvent("", in); err != nil {
		return fmt.Errorf("line %d: %w", l.number, err)
	}
	if in.ID == "" && in.IdempotencyKey == "" {
		in.IdempotencyKey = f.upload.key(l)
	}
	f.events, f.positions, f.bytes = append(f.events, in), append(f.positions, l.position), f.bytes+len(l.text)
	return nil
}

// flush notes a batch before it is sent, since after a lost answer it may be stored.
func (f *fileSender) flush() error {
	if len(f.events) == 0 {
		return nil
	}
	if err := f.upload.note(f.positions[len(f.positions)-1], false); err != nil {
		return err
	}
	err := f.publish(f.events, f.positions)
	f.events, f.positions, f.bytes = f.events[:0], f.positions[:0], 0
	if refusal, ok := errors.AsType[*wire.Error](err); ok && refusal.StatusCode/100 == 4 {
		return errors.Join(err, f.upload.note(f.accepted, false)) // the rest was not stored, and may be mended
	}
	return err
}

// publish halves a batch that is refused, until it has sent all that comes before the line at fault.
func (f *fileSender) publish(events []wire.NewEvent, positions []position) error {
	accepted, repeats, err := f.session.api.PublishBatchCounting(f.session.ctx, events)
	if refusal, ok := errors.AsType[*wire.Error](err); ok && (refusal.StatusCode == http.StatusConflict || refusal.StatusCode == http.StatusRequestEntityTooLarge) {
		if len(events) == 1 {
			return fmt.Errorf("line %d: %w", positions[0].number, err)
		}
		half := len(events) / 2
		if err := f.publish(events[:half], positions[:half]); err != nil {
			return err
		}
		return f.publish(events[half:], positions[half:])
	}
	if err != nil {
		return err
	}
	f.accepted, f.summary.Events, f.summary.Repeats = positions[len(positions)-1], f.summary.Events+len(accepted), f.summary.Repeats+repeats
	for _, event := range accepted {
		f.summary.Deliveries += len(event.Deliveries)
	}
	return nil
}
