package api

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/queue"
	"github.com/recapito-dev/recapito/wire"
)

// asynq counts tasks, and a task is many attempts, or only stands for a row. So the figures in
// asynqmon's answers are replaced with the database's. Each type has the fields that change; Rest keeps the others.

// daysShown is the longest period of asynqmon's charts.
const daysShown = 90

// attemptCounts is a queue's figures for today, or for the day of Date.
type attemptCounts struct {
	Date      string         `json:"date,omitzero"`
	Processed int            `json:"processed"`
	Succeeded int            `json:"succeeded"`
	Failed    int            `json:"failed"`
	Queue     string         `json:"queue"`
	Rest      jsontext.Value `json:",embed"`
}

type (
	queuesAnswer struct {
		Queues  []*attemptCounts `json:"queues,omitzero"`
		Current *attemptCounts   `json:"current,omitzero"`
		History []*attemptCounts `json:"history,omitzero"`
		// Stats is by queue, and then by day.
		Stats map[string][]*attemptCounts `json:"stats,omitzero"`
		Rest  jsontext.Value              `json:",embed"`
	}
	tabAnswer struct {
		Tasks []*taskRow     `json:"tasks"`
		Stats *attemptCounts `json:"stats"`
		Rest  jsontext.Value `json:",embed"`
	}
	redisAnswer struct {
		Address string         `json:"address"`
		Info    jsontext.Value `json:"info"`
		RawInfo string         `json:"raw_info"`
		Rest    jsontext.Value `json:",embed"`
	}
	workloadAnswer struct {
		Waiting     int       `json:"waiting"`
		Retrying    int       `json:"retrying"`
		DeadLetters int       `json:"deadLetters"`
		Tasks       int       `json:"tasks"`
		Paused      bool      `json:"paused"`
		CountedAt   wire.Time `json:"countedAt"`
	}
)

var tabList = regexp.MustCompile(`^` + queuePath + `/(\w+)_tasks$`)

// answer serves a GET of asynqmon's API.
func (m *monitor) answer(c echo.Context) error {
	ctx, url := c.Request().Context(), c.Request().URL
	if task, isTask := strings.CutPrefix(url.Path, queuePath+"/tasks/"); isTask {
		url.Path, url.RawPath = queuePath+"/tasks/"+taskID(task), ""
		return amend(m, c, func(row *taskRow) error { return m.describeTasks(ctx, []*taskRow{row}) })
	}
	if match := tabList.FindStringSubmatch(url.Path); match != nil {
		return amend(m, c, func(a *tabAnswer) error {
			err := cmp.Or(m.describeTasks(ctx, a.Tasks), m.countAttempts(ctx, 0, a.Stats))
			if status := tabActions["run "+match[1]].status; status != "" {
				a.Tasks = slices.DeleteFunc(a.Tasks, func(row *taskRow) bool { return row.isOurs && !belongs(row.delivery, status) })
			}
			return err
		})
	}
	switch strings.TrimPrefix(url.Path, monitorPath+"/api") {
	case "/deliveries":
		return m.workload(c)
	case "/queues", "/queues/" + queue.Name, "/queue_stats":
		return amend(m, c, func(a *queuesAnswer) error {
			return m.countAttempts(ctx, daysShown, slices.Concat(a.Queues, a.History, a.Stats[queue.Name], []*attemptCounts{a.Current})...)
		})
	case "/redis_info":
		return amend(m, c, func(a *redisAnswer) error {
			if m.queue.IsEmbedded() {
				a.Address, a.Info = "the Redis inside this process", jsontext.Value("null")
				a.RawInfo = "# It has no version, uptime or memory of its own, and saves nothing: the database rebuilds it at each start."
			}
			return nil
		})
	}
	m.pages.ServeHTTP(c.Response(), c.Request())
	return nil
}

// amend sends asynqmon's answer as change leaves it.
func amend[Answer any](m *monitor, c echo.Context, change func(*Answer) error) error {
	recorded := httptest.NewRecorder()
	if m.pages.ServeHTTP(recorded, c.Request()); recorded.Code != http.StatusOK {
		return c.String(recorded.Code, recorded.Body.String())
	}
	var answer Answer
	if err := json.Unmarshal(recorded.Body.Bytes(), &answer, webhook.Verbatim); err != nil {
		return fmt.Errorf("read asynqmon's answer: %w", err)
	}
	if err := change(&answer); err != nil {
		return err
	}
	return writeJSON(c, http.StatusOK, answer)
}

func (m *monitor) countAttempts(ctx context.Context, daysBack int, counts ...*attemptCounts) error {
	now := time.Now().UTC()
	days, err := m.service.AttemptsByDay(ctx, now.AddDate(0, 0, -daysBack))
	for _, c := range counts {
		if c != nil && c.Queue == queue.Name {
			day := days[cmp.Or(c.Date, now.Format(time.DateOnly))]
			c.Processed, c.Succeeded, c.Failed = day.Succeeded+day.Failed, day.Succeeded, day.Failed
		}
	}
	return err
}

func (m *monitor) workload(c echo.Context) error {
	ctx, now := c.Request().Context(), wire.Time(time.Now())
	rows, rowsErr := m.service.Workload(ctx)
	tasks, tasksErr := m.queue.CountTasks(ctx)
	if err := cmp.Or(rowsErr, tasksErr); err != nil {
		return err
	}
	return writeJSON(c, http.StatusOK, workloadAnswer{rows.Waiting, rows.Retrying, rows.Unresolved, tasks, rows.Paused, now})
}
