package api

import (
	_ "embed"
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
)

const (
	monitorPath = "/queues"
	queuePath   = monitorPath + "/api/queues/" + queue.Name

	monitorPolicy = "default-src 'self'; script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'"
)

var (
	fontSheets = regexp.MustCompile(`<link[^>]*fonts\.googleapis\.com[^>]*>`)
	//go:embed monitor.html
	monitorAdditions string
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
	switch {
	case request.URL.Path == monitorPath:
		return c.Redirect(http.StatusFound, monitorPath+"/")
	case request.Method != http.MethodGet:
		return m.press(c)
	case strings.HasPrefix(request.URL.Path, monitorPath+"/api/"):
		return m.answer(c)
	case path.Ext(request.URL.Path) == "":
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
	return c.HTML(page.Code, strings.Replace(fontSheets.ReplaceAllString(page.Body.String(), ""), "</head>", monitorAdditions+"</head>", 1))
}
