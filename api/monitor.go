package api

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"strings"

	"github.com/hibiken/asynqmon"
	"github.com/labstack/echo/v4"

	"github.com/recapito-dev/recapito/internal/console"
	"github.com/recapito-dev/recapito/internal/service"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/queue"
	"github.com/recapito-dev/recapito/wire"
)

const (
	monitorPath = "/queues"
	queuePath   = monitorPath + "/api/queues/" + queue.Name

	monitorPolicy = "default-src 'self'; script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'"

	// asynqmon says nothing when a button fails, so this shows Recapito's message.
	showRefusals = `<script>{const send = XMLHttpRequest.prototype.send;
XMLHttpRequest.prototype.send = function (body) {
  this.addEventListener("load", () => { if (this.status === 409) alert(JSON.parse(this.responseText).message); });
  send.call(this, body);
};}</script>`
)

var (
	fontSheets   = regexp.MustCompile(`<link[^>]*fonts\.googleapis\.com[^>]*>`)
	runButton    = regexp.MustCompile(`^POST ` + queuePath + `/(?:retry|archived)_tasks/([^/]+):run$`)
	deleteButton = regexp.MustCompile(`^DELETE ` + queuePath + `/(?:pending|retry)_tasks/([^/]+)$`)

	errButtonRefused = webhook.Conflict("", "Recapito's database decides what is sent, so it would undo this. "+
		"Use POST /webhooks/deliveries/:id/retry, /replay or /cancel for one delivery, POST /webhooks/deliveries/replay for many dead letters, "+
		"or DELETE /webhooks/endpoints/:id to cancel all of an endpoint's")
)

// monitor serves asynqmon, which has no login or cross-site guard of its own and knows nothing of the rows.
type monitor struct {
	service *service.Service
	queue   *queue.Queue
	pages   *asynqmon.HTTPHandler
	origins http.CrossOriginProtection
}

func newMonitor(svc *service.Service, q *queue.Queue) *monitor {
	return &monitor{service: svc, queue: q, pages: q.Monitor(monitorPath)}
}

func (m *monitor) serve(c echo.Context) error {
	request, header := c.Request(), c.Response().Header()
	if err := m.authorize(c); err != nil {
		return err
	}
	header.Set("Content-Security-Policy", monitorPolicy)
	switch action := request.Method + " " + request.URL.Path; {
	case request.URL.Path == monitorPath:
		return c.Redirect(http.StatusFound, monitorPath+"/")
	case action == "POST "+queuePath+":pause":
		return m.setPaused(c, true)
	case action == "POST "+queuePath+":resume":
		return m.setPaused(c, false)
	case runButton.MatchString(action):
		return m.press(c, runButton.FindStringSubmatch(action)[1], m.service.Run)
	case deleteButton.MatchString(action):
		task := deleteButton.FindStringSubmatch(action)[1]
		return m.press(c, task, func(ctx context.Context, tenant, id string) (wire.Delivery, error) {
			cancelled, err := m.service.Cancel(ctx, tenant, id)
			if err == nil {
				m.queue.DropTask(task)
			}
			return cancelled, err
		})
	case request.Method != http.MethodGet:
		return errButtonRefused
	case !strings.HasPrefix(request.URL.Path, monitorPath+"/api/") && path.Ext(request.URL.Path) == "":
		return m.index(c)
	}
	m.pages.ServeHTTP(c.Response(), request)
	return nil
}

func (m *monitor) authorize(c echo.Context) error {
	ctx, token := c.Request().Context(), bearerToken(c.Request().Header)
	if _, password, ok := c.Request().BasicAuth(); ok {
		token = password
	}
	caller, err := m.service.Authenticate(ctx, token)
	if session, noCookie := c.Cookie(console.SessionCookie); token == "" && noCookie == nil {
		caller, err = m.service.Resume(ctx, session.Value)
	}
	if err != nil {
		c.Response().Header().Set("WWW-Authenticate", `Basic realm="Recapito: the password is the admin key"`)
		return err
	}
	if m.origins.Check(c.Request()) != nil {
		return webhook.Forbidden("this request came from another site")
	}
	return caller.Require(service.AdminOnly)
}

// index serves asynqmon's page without the fonts that it loads from Google.
func (m *monitor) index(c echo.Context) error {
	page := httptest.NewRecorder()
	m.pages.ServeHTTP(page, c.Request())
	return c.HTML(page.Code, strings.Replace(fontSheets.ReplaceAllString(page.Body.String(), ""), "</head>", showRefusals+"</head>", 1))
}

// press does a button's action to the one delivery that a task names.
func (m *monitor) press(c echo.Context, task string, action func(ctx context.Context, tenant, id string) (wire.Delivery, error)) error {
	attempts, err := m.queue.TaskDeliveries(task)
	switch {
	case err != nil:
		return err
	case len(attempts) == 0:
		return webhook.Conflict("", "the task has gone; reload the page")
	case len(attempts) > 1:
		return errButtonRefused
	}
	if _, err := action(c.Request().Context(), webhook.AllTenants, attempts[0].Delivery.String()); err != nil {
		return err
	}
	return c.NoContent(http.StatusNoContent)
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
