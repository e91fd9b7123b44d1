// Package console is the web console: server-rendered pages, embedded in the binary.
package console

import (
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/recapito-dev/recapito/internal/service"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

const (
	consoleRoot  = "/console"
	maxFormBytes = 4 << 20
	policy       = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors "
)

type console struct {
	service *service.Service
	openAPI func() *huma.OpenAPI
	portal  Portal
}

// route is a page or an action, for those who are signed in.
type route struct {
	pattern string
	scope   wire.Scope
	// oneTenant says that the admin must first choose a tenant.
	oneTenant bool
	serve     func(*visit) error
}

// senderRoutes are not in the portal.
func (c *console) senderRoutes() []route {
	const read, manage, admin = wire.ScopeRead, wire.ScopeManage, service.AdminOnly
	return []route{
		{"GET /tenants", admin, false, c.tenants},

		{"GET /access", read, false, c.access},
		{"POST /portal-links", read, true, c.createPortalLink},
		{"POST /keys", admin, false, c.createKey},
		{"POST /keys/{id}/revoke", admin, false, c.revokeKey},

		{"GET /secrets", read, true, c.secrets},
		{"POST /secrets", manage, true, c.putSecret},
		{"POST /secrets/delete", manage, true, c.deleteSecret},

		{"GET /edit-event-type", admin, false, c.editEventType},
		{"POST /edit-event-type", admin, false, c.saveEventType},
		{"POST /delete-event-type", admin, false, c.deleteEventType},

		{"POST /events/{id}/recall", manage, false, c.recall},
		{"POST /events/{id}/erase", manage, false, c.erase},
		{"POST /events/recall", manage, false, c.bulkRecall(wire.RecallJob)},
		{"POST /events/erase", manage, false, c.bulkRecall(wire.EraseEventsJob)},
	}
}

// routes are in both the console and the portal.
func (c *console) routes() []route {
	const read, manage = wire.ScopeRead, wire.ScopeManage
	return []route{
		{"GET /{$}", read, false, c.overview},

		{"GET /endpoints", read, false, c.endpoints},
		{"GET /new-endpoint", manage, true, c.newEndpoint},
		{"POST /new-endpoint", manage, true, c.createEndpoint},
		{"GET /endpoints/{id}", read, true, c.endpoint},
		{"GET /endpoints/{id}/edit", manage, true, c.editEndpoint},
		{"POST /endpoints/{id}/edit", manage, true, c.saveEndpoint},
		{"POST /endpoints/{id}/dry-run", read, true, c.dryRun},
		{"GET /endpoints/{id}/setup", read, true, c.setup},
		{"POST /endpoints/{id}/setup", manage, true, c.sendExample},
		{"POST /endpoints/{id}/test", manage, true, c.testEndpoint},
		{"POST /endpoints/{id}/switch", manage, true, c.switchEndpoint},
		{"POST /endpoints/{id}/rotate", manage, true, c.rotateSecret},
		{"POST /endpoints/{id}/end-overlap", manage, true, c.endOverlap},
		{"GET /endpoints/{id}/history", read, true, c.history},
		{"POST /endpoints/{id}/recover", manage, true, c.recoverEndpoint},
		{"POST /endpoints/{id}/backfill", manage, true, c.backfill},
		{"POST /endpoints/{id}/delete", manage, true, c.deleteEndpoint},

		{"GET /event-types", read, false, c.eventTypes},
		{"GET /event-type", read, false, c.eventType},

		{"GET /events", read, false, c.events},
		{"GET /events/{id}", read, false, c.event},

		{"GET /deliveries", read, false, c.deliveries},
		{"GET /dead-letter", read, false, c.deadLetter},
		{"GET /deliveries/{id}", read, false, c.delivery},
		{"POST /deliveries/{id}/{action}", manage, false, c.act},
		{"POST /deliveries/{action}", manage, false, c.bulk},

		{"GET /jobs/{id}", read, false, c.job},
		{"POST /jobs/{id}/confirm", manage, false, c.confirmJob},
		{"POST /jobs/{id}/stop", manage, false, c.stopJob},

		{"GET /", read, false, func(v *visit) error { return webhook.NotFound("page", v.path()) }},
	}
}

// New serves /console/, /portal/, and the API reference at /docs.
func New(svc *service.Service, openAPI func() *huma.OpenAPI, portal Portal) http.Handler {
	c := &console{service: svc, openAPI: openAPI, portal: portal}
	mux := http.NewServeMux()
	for root, routes := range map[string][]route{consoleRoot: append(c.routes(), c.senderRoutes()...), portalRoot + "/{ref}": c.routes()} {
		for _, r := range routes {
			mux.Handle(strings.Replace(r.pattern, " ", " "+root, 1), c.visitor(func(v *visit) error { return c.admit(v, r) }))
		}
	}
	mux.Handle("GET /{$}", http.RedirectHandler(consoleRoot+"/", http.StatusFound))
	mux.Handle("GET /docs/{$}", http.RedirectHandler("/docs", http.StatusFound))
	mux.Handle("GET /docs", c.visitor(c.reference))
	mux.Handle("GET /console/static/{file}", http.StripPrefix(consoleRoot, http.FileServerFS(assets)))
	mux.HandleFunc("GET /portal/brand.css", portal.serveColor)
	mux.HandleFunc("GET /portal/logo", portal.serveLogo)
	mux.Handle("GET /console/sign-in", c.visitor(func(v *visit) error { return v.askForKey(http.StatusOK, "") }))
	mux.Handle("POST /console/sign-in", c.visitor(c.signIn))
	mux.Handle("POST /console/sign-out", c.visitor(c.signOut))
	mux.Handle("POST /portal/{ref}/sign-out", c.visitor(c.signOut))
	mux.Handle("GET "+service.PortalPath, c.visitor(c.enterPortal))
	protection := http.NewCrossOriginProtection()
	if portal.PublicOrigin != "" { // a proxy may have changed Host, which is all that an older browser's Origin is compared with
		_ = protection.AddTrustedOrigin(portal.PublicOrigin) // it was checked as a setting
	}
	return protection.Handler(mux)
}
