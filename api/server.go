// Package api is Recapito's HTTP interface: the routes with their keys, errors and OpenAPI file,
// and the asynqmon mount.
package api

import (
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/labstack/echo/v4"
	"github.com/labstack/echo/v4/middleware"

	"github.com/recapito-dev/recapito/internal/console"
	"github.com/recapito-dev/recapito/internal/service"
	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/telemetry"
	"github.com/recapito-dev/recapito/queue"
)

// Server answers the API's routes.
type Server struct {
	probes
	service *service.Service
	bodies  *bodyGates
	monitor *monitor
	metrics http.Handler
	echo    *echo.Echo
}

// New returns the whole API.
func New(svc *service.Service, db *store.Store, q *queue.Queue, portal console.Portal) *Server {
	s := &Server{
		db: db, queue: q, stall: svc.Stall, service: svc, bodies: newBodyGates(svc),
		monitor: newMonitor(svc, q), metrics: telemetry.Metrics(db.RunQueue.Totals), echo: newEcho(),
	}
	for _, r := range s.routes() {
		s.echo.Add(r.method, r.path, s.guard(r))
	}
	file := sync.OnceValue(OpenAPI)
	s.echo.GET("/openapi.json", func(c echo.Context) error { return c.JSON(http.StatusOK, file()) })
	pages := echo.WrapHandler(console.New(svc, file, portal))
	for _, path := range []string{"/", "/docs", "/docs/", "/console", "/console/*", "/portal/*"} {
		s.echo.Any(path, pages)
	}
	s.echo.Any(monitorPath, s.monitor.serve)
	s.echo.Any(monitorPath+"/*", s.monitor.serve)
	return s
}

// NewForWorker returns what a worker serves: health and metrics, without keys.
func NewForWorker(db *store.Store, q *queue.Queue, stall func() string) http.Handler {
	e := newEcho()
	for _, r := range (probes{db: db, queue: q, stall: stall, needsRedis: true}).routes() {
		e.Add(r.method, r.path, func(c echo.Context) error { return r.serve(&call{Context: c, public: true}) })
	}
	e.GET("/metrics", echo.WrapHandler(telemetry.Metrics(nil)))
	return e
}

func newEcho() *echo.Echo {
	e := echo.New()
	e.HTTPErrorHandler = renderError
	e.Use(middleware.RecoverWithConfig(middleware.RecoverConfig{DisableStackAll: true, LogErrorFunc: logPanic}))
	return e
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.echo.ServeHTTP(w, r) }

// Close closes asynqmon's connections.
func (s *Server) Close() { _ = s.monitor.pages.Close() }

// NewHTTPServer returns a server for handler that no slow or idle client can tie up.
func NewHTTPServer(handler http.Handler) *http.Server {
	return &http.Server{
		Handler:           handler,
		ReadTimeout:       readPatience, // readBody extends it for a large body that keeps coming
		WriteTimeout:      5 * time.Minute,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    32 << 10,
		ErrorLog:          slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
		ReadHeaderTimeout: readPatience,
	}
}
