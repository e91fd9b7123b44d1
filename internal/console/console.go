// Package console is the web console: server-rendered pages, embedded in the binary.
package console

import (
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/recapito-dev/recapito/internal/service"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

const (
	root         = "/console"
	maxFormBytes = 4 << 20
	policy       = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

type console struct {
	service *service.Service
	openAPI func() *huma.OpenAPI
}

// route is a page or an action, for those who are signed in.
type route struct {
	pattern string
	scope   wire.Scope
	// oneTenant says that the admin must first choose a tenant.
	oneTenant bool
	serve     func(*visit) error
}

func (c *console) routes() []route {
	const read, manage = wire.ScopeRead, wire.ScopeManage
	return []route{
		{"GET /console/{$}", read, false, c.overview},
		{"GET /console/tenants", service.AdminOnly, false, c.tenants},
		{"POST /console/portal-links", read, true, c.createPortalLink},

		{"GET /console/endpoints", read, false, c.endpoints},
		{"GET /console/new-endpoint", manage, true, c.newEndpoint},
		{"POST /console/new-endpoint", manage, true, c.createEndpoint},
		{"GET /console/endpoints/{id}", read, true, c.endpoint},
		{"GET /console/endpoints/{id}/edit", manage, true, c.editEndpoint},
		{"POST /console/endpoints/{id}/edit", manage, true, c.saveEndpoint},
		{"POST /console/endpoints/{id}/dry-run", read, true, c.dryRun},
		{"POST /console/endpoints/{id}/test", manage, true, c.testEndpoint},
		{"POST /console/endpoints/{id}/switch", manage, true, c.switchEndpoint},
		{"POST /console/endpoints/{id}/rotate", manage, true, c.rotateSecret},
		{"POST /console/endpoints/{id}/end-overlap", manage, true, c.endOverlap},
		{"GET /console/endpoints/{id}/history", read, true, c.history},
		{"POST /console/endpoints/{id}/recover", manage, true, c.recoverEndpoint},
		{"POST /console/endpoints/{id}/backfill", manage, true, c.backfill},
		{"POST /console/endpoints/{id}/delete", manage, true, c.deleteEndpoint},

		{"GET /console/events", read, false, c.events},
		{"GET /console/events/{id}", read, false, c.event},
		{"POST /console/events/{id}/recall", manage, false, c.recall},
		{"POST /console/events/{id}/erase", manage, false, c.erase},
		{"POST /console/events/recall", manage, false, c.bulkRecall(wire.RecallJob)},
		{"POST /console/events/erase", manage, false, c.bulkRecall(wire.EraseEventsJob)},

		{"GET /console/deliveries", read, false, c.deliveries},
		{"GET /console/dead-letter", read, false, c.deadLetter},
		{"GET /console/deliveries/{id}", read, false, c.delivery},
		{"POST /console/deliveries/{id}/{action}", manage, false, c.act},
		{"POST /console/deliveries/{action}", manage, false, c.bulk},

		{"GET /console/jobs/{id}", read, false, c.job},
		{"POST /console/jobs/{id}/confirm", manage, false, c.confirmJob},
		{"POST /console/jobs/{id}/stop", manage, false, c.stopJob},

		{"GET /console/", read, false, func(v *visit) error { return webhook.NotFound("page", v.request.URL.Path) }},
	}
}

// New serves /console/, and the API reference at /docs.
func New(svc *service.Service, openAPI func() *huma.OpenAPI) http.Handler {
	c := &console{service: svc, openAPI: openAPI}
	mux := http.NewServeMux()
	for _, r := range c.routes() {
		mux.Handle(r.pattern, visitor(func(v *visit) error { return c.admit(v, r) }))
	}
	mux.Handle("GET /{$}", http.RedirectHandler(root+"/", http.StatusFound))
	mux.Handle("GET /docs/{$}", http.RedirectHandler("/docs", http.StatusFound))
	mux.Handle("GET /docs", visitor(c.reference))
	mux.Handle("GET /console/static/{file}", http.StripPrefix(root, http.FileServerFS(assets)))
	mux.Handle("GET /console/sign-in", visitor(func(v *visit) error { return v.signInPage(http.StatusOK, "") }))
	mux.Handle("POST /console/sign-in", visitor(c.signIn))
	mux.Handle("POST /console/sign-out", visitor(c.signOut))
	mux.Handle("GET "+service.PortalPath, visitor(c.enterPortal))
	return new(http.CrossOriginProtection).Handler(mux)
}
