package api

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// button matches the call of one of asynqmon's buttons. Its groups are the tab, the task if it is on one row, and the action.
var button = regexp.MustCompile(`^` + queuePath + `/(pending|retry|archived)_tasks(?:/([^/:]+))?(?::(\w+))?$`)

var errButtonRefused = webhook.Conflict("", "Recapito's database decides what is sent, so it would undo this. "+
	"Use the console, or POST /webhooks/deliveries/retry, /replay or /cancel with the filters of the log")

// countedAtHeader has the time of the count that the page's user has agreed to.
const countedAtHeader = "X-Counted-At"

// tabAction is what a button does, and which deliveries its tab has.
type tabAction struct {
	kind   wire.JobKind
	status wire.Status
}

var tabActions = map[string]tabAction{
	"run retry":       {wire.RetryJob, wire.Retrying},
	"run archived":    {wire.RunJob, wire.DeadLetter},
	"delete pending":  {wire.CancelJob, ""},
	"delete retry":    {wire.CancelJob, wire.Retrying},
	"delete archived": {wire.DismissJob, wire.DeadLetter},
}

// belongs reports whether a delivery should still be in the tab for a status. The page may be stale, and the tab may lag.
func belongs(d wire.Delivery, status wire.Status) bool {
	return status == "" || d.Status == status && (status != wire.DeadLetter || d.Resolution == nil)
}

// press changes the rows, which the tabs then follow.
func (m *monitor) press(c echo.Context) error {
	request := c.Request()
	if call := request.Method + " " + request.URL.Path; call == "POST "+queuePath+":pause" || call == "POST "+queuePath+":resume" {
		return m.setPaused(c, strings.HasSuffix(call, ":pause"))
	}
	match := button.FindStringSubmatch(request.URL.Path)
	if match == nil {
		return errButtonRefused
	}
	tab, task, name := match[1], match[2], cmp.Or(match[3], strings.ToLower(request.Method))
	verb, all := strings.CutSuffix(name, "_all")
	verb, ticked := strings.CutPrefix(verb, "batch_")
	switch action, known := tabActions[verb+" "+tab]; {
	case !known:
		return errButtonRefused
	case all && action.kind == wire.CancelJob:
		return webhook.Conflict("", "that would cancel every tenant's deliveries. Choose them in the console, or with POST /webhooks/deliveries/cancel")
	case all:
		countedAt, _ := time.Parse(time.RFC3339, request.Header.Get(countedAtHeader)) // only the page sends one
		job, err := m.service.BulkAsCounted(request.Context(), action.kind, action.status, countedAt)
		if err != nil {
			return err
		}
		return writeJSON(c, http.StatusOK, pressedAll{Scheduled: job.Count, Deleted: job.Count})
	case ticked:
		return m.pressTicked(c, action)
	default:
		if err := m.act(request.Context(), task, action); err != nil {
			return err
		}
		return c.NoContent(http.StatusNoContent)
	}
}

// asynqmon reads one of these for Run, and the other for Delete.
type (
	pressedAll struct {
		Scheduled int `json:"scheduled"`
		Deleted   int `json:"deleted"`
	}
	pressedTicked struct {
		PendingIDs []string `json:"pending_ids"`
		ErrorIDs   []string `json:"error_ids"`
		DeletedIDs []string `json:"deleted_ids"`
		FailedIDs  []string `json:"failed_ids"`
	}
)

// maxTickedBytes is several times what a page of 100 rows sends.
const maxTickedBytes = 32 << 10

func (m *monitor) pressTicked(c echo.Context, action tabAction) error {
	var ticked struct {
		TaskIDs []string `json:"task_ids"`
	}
	if err := json.UnmarshalRead(io.LimitReader(c.Request().Body, maxTickedBytes), &ticked); err != nil {
		return webhook.Invalid("task_ids", "must be the ids of the ticked rows")
	}
	var done, refused []string
	var firstRefusal error
	for _, task := range ticked.TaskIDs {
		err := m.act(c.Request().Context(), task, action)
		if _, isRefusal := errors.AsType[*webhook.Refusal](err); isRefusal {
			refused, firstRefusal = append(refused, task), cmp.Or(firstRefusal, err)
		} else if err != nil {
			return err
		} else {
			done = append(done, task)
		}
	}
	if len(done) == 0 && firstRefusal != nil {
		return firstRefusal
	}
	return writeJSON(c, http.StatusOK, pressedTicked{PendingIDs: done, ErrorIDs: refused, DeletedIDs: done, FailedIDs: refused})
}

// act does an action to the one delivery that a task names.
func (m *monitor) act(ctx context.Context, shownID string, action tabAction) error {
	task := taskID(shownID)
	attempts, err := m.queue.TaskDeliveries(task)
	switch {
	case err != nil:
		return err
	case len(attempts) == 0:
		return webhook.Conflict("", "the task has gone; reload the page")
	case len(attempts) > 1:
		return errButtonRefused
	}
	_, err = m.service.Act(ctx, webhook.AllTenants, attempts[0].Delivery.String(), action.kind, func(d wire.Delivery) bool { return belongs(d, action.status) })
	if err == nil && (action.kind == wire.CancelJob || action.kind == wire.DismissJob) {
		m.queue.DropTask(task)
	}
	return err
}

// setPaused writes the row, which decides. It also tells Redis, so that the page shows the change before the leader's next check.
func (m *monitor) setPaused(c echo.Context, paused bool) (err error) {
	ctx := c.Request().Context()
	if err := m.service.SetPaused(ctx, paused); err != nil {
		return err
	}
	if paused {
		_, err = m.queue.MirrorPause(ctx, true)
	} else {
		err = m.queue.Resume(ctx)
	}
	if err != nil {
		slog.Warn("could not show a pause or its end in asynqmon yet", "error", err)
	}
	return c.NoContent(http.StatusNoContent)
}
