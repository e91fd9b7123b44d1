package api

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/recapito-dev/recapito/internal/service"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// route is one call of the API. The router, the key check and the OpenAPI file all read it.
type route struct {
	// name is its operation id, from which generated clients name their methods.
	name, method, path string
	access
	status  int
	summary string
	handler
}

// access is who may call a route. The zero value is anyone.
type access struct {
	scope  wire.Scope
	tenant tenancy
}

type tenancy int

const (
	noTenant tenancy = iota
	oneTenant
	oneOrAllTenants
)

// handler is a function with the types that it reads and answers.
type handler struct {
	serve      func(*call) error
	input, out reflect.Type
}

// none is the input of a route that reads nothing, or the answer of one that says nothing.
type none struct{}

// call is one request, past its key check.
type call struct {
	echo.Context
	caller service.Caller
	tenant string
	id     string // the path's parameter
	status int
	public bool // it needs no key
	// key is the idempotency key of a call that keeps its answer under it.
	key    string
	server *Server
}

func (c *call) ctx() context.Context { return c.Request().Context() }

// handle reads In from the query of a GET, or from the body otherwise, and writes Out as JSON.
func handle[In, Out any](do func(*call, In) (Out, error)) handler {
	h := handler{input: reflect.TypeFor[In](), out: reflect.TypeFor[Out]()}
	h.serve = func(c *call) error {
		var in In
		release, err := readInput(c, &in)
		defer release()
		if err != nil {
			return err
		}
		out, err := doOnce(c, in, do)
		if err != nil {
			return err
		}
		if c.status == http.StatusNoContent {
			return c.NoContent(c.status)
		}
		return writeJSON(c, cmp.Or(c.status, http.StatusOK), out)
	}
	return h
}

// readInput refuses whatever it would not use. A filter or a dryRun that was passed over would widen the call.
func readInput[In any](c *call, in *In) (release func(), err error) {
	request, release := c.Request(), func() {}
	_, readsNothing := any(in).(*none)
	isQuery := request.Method == http.MethodGet && !readsNothing
	switch {
	case c.public: // probes add parameters of their own
		return release, nil
	case isQuery:
		if err := wire.ParseQuery(request.URL.RawQuery, in); err != nil {
			return release, webhook.Invalid("", "%v", err)
		}
	case request.URL.RawQuery != "":
		name, _, _ := strings.Cut(request.URL.RawQuery, "=")
		return release, webhook.Invalid("", "%.40q is not a known parameter; this call takes none in its URL", name)
	case !readsNothing:
		return decodeBody(c, in)
	}
	if request.ContentLength == 0 {
		return release, nil
	}
	var body namedTenant
	if release, err = decodeBody(c, &body); err != nil {
		return release, err
	}
	return release, body.check("tenantId", cmp.Or(c.tenant, c.id))
}

// plain is the handler of a route that answers with text.
func plain(h http.Handler) handler {
	return handler{input: reflect.TypeFor[none](), out: reflect.TypeFor[string](), serve: func(c *call) error {
		h.ServeHTTP(c.Response(), c.Request())
		return nil
	}}
}

// documentedAs names the input's type for the OpenAPI file, where it is read through another.
func documentedAs[In any](h handler) handler {
	h.input = reflect.TypeFor[In]()
	return h
}

// guard checks a route's key, scope and tenant before it runs.
func (s *Server) guard(r route) echo.HandlerFunc {
	return func(ec echo.Context) (err error) {
		c := &call{Context: ec, status: r.status, public: r.scope == "", server: s}
		if c.public {
			return r.serve(c)
		}
		header := c.Request().Header
		if c.caller, err = s.service.Authenticate(c.ctx(), bearerToken(header)); err != nil {
			return err
		}
		if err := c.caller.Require(r.scope); err != nil {
			return err
		}
		if err := cmp.Or(checkOnce(header, "X-Tenant-Id"), checkOnce(header, idempotencyHeader)); err != nil {
			return err
		}
		if r.keepsAnswers() {
			c.key = header.Get(idempotencyHeader)
		}
		if r.tenant != noTenant {
			if c.tenant, err = c.caller.Tenant(header.Get("X-Tenant-Id"), r.tenant == oneOrAllTenants); err != nil {
				return err
			}
		}
		if c.id, err = pathParameter(c); err != nil {
			return err
		}
		return r.serve(c)
	}
}

func checkOnce(header http.Header, name string) error {
	if values := header[name]; len(values) > 1 && slices.Min(values) != slices.Max(values) {
		return webhook.Invalid(name, "is given twice, with different values; send one")
	}
	return nil
}

func bearerToken(header http.Header) string {
	scheme, token, _ := strings.Cut(header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

func pathParameter(c echo.Context) (value string, err error) {
	if len(c.ParamNames()) == 0 {
		return "", nil
	}
	name := c.ParamNames()[0]
	// echo leaves a parameter encoded whenever the path's encoding is not Go's own.
	if value = c.Param(name); c.Request().URL.RawPath != "" {
		if value, err = url.PathUnescape(value); err != nil {
			return "", webhook.Invalid(name, "is not percent-encoded properly")
		}
	}
	return value, webhook.CheckText(name, value, 255)
}
