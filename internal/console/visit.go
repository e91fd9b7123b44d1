package console

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/recapito-dev/recapito/internal/service"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

// visit is one request, and the data that every page's frame needs.
type visit struct {
	response http.ResponseWriter
	request  *http.Request
	SignedIn bool
	Caller   service.Caller
	Tenant   string
	InPortal bool
	// Root starts the path of each of its pages.
	Root  string
	Brand brand
}

func (v *visit) ctx() context.Context { return v.request.Context() }

// path is the request's, below its root.
func (v *visit) path() string {
	return strings.TrimPrefix(v.request.URL.Path, cmp.Or(v.portalRootOfRequest(), consoleRoot))
}

func (v *visit) id() string { return v.request.PathValue("id") }

// CanManage reports whether to show the buttons that change something.
func (v *visit) CanManage() bool { return v.Caller.Can(wire.ScopeManage) }

// CanRecall is CanManage for events, which are the sender's and not its customer's.
func (v *visit) CanRecall() bool { return v.CanManage() && !v.Caller.IsPortal() }

// AllTenants reports whether the admin is looking at every tenant.
func (v *visit) AllTenants() bool { return v.Tenant == webhook.AllTenants }

// Link is the address of a console path for this visit's tenant, with more pairs of name and value in its query.
func (v *visit) Link(path string, pairs ...string) string {
	return v.link(path, url.Values{}, pairs...)
}

func (v *visit) link(path string, query url.Values, pairs ...string) string {
	query.Set("tenant", v.Tenant)
	for pair := range slices.Chunk(pairs, 2) {
		query.Set(pair[0], pair[1])
	}
	if query.Get("tenant") == webhook.AllTenants {
		query.Del("tenant")
	}
	for name, values := range query {
		query[name] = slices.DeleteFunc(values, func(value string) bool { return value == "" })
	}
	return (&url.URL{Path: v.Root + path, RawQuery: query.Encode()}).String()
}

// Here is this page's address with some of its query changed.
func (v *visit) Here(pairs ...string) string {
	query := v.request.URL.Query()
	query.Del("done")
	return v.link(v.path(), query, pairs...)
}

// Field returns a value of the query or of the posted form.
func (v *visit) Field(name string) string { return strings.TrimSpace(v.request.FormValue(name)) }

// number returns a choice among whole numbers, or nil for the default.
func (v *visit) number(name string) *int {
	if n, err := strconv.Atoi(v.Field(name)); err == nil {
		return &n
	}
	return nil
}

func (v *visit) redirect(to string) error {
	http.Redirect(v.response, v.request, to, http.StatusSeeOther)
	return nil
}

func (v *visit) redirectUnless(err error, to string) error {
	if err != nil {
		return err
	}
	return v.redirect(to)
}

// visitor gives a page its safety headers, and shows its error.
func (c *console) visitor(serve func(*visit) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := &visit{response: w, request: r}
		w.Header().Set("Content-Security-Policy", policy+c.portal.place(v))
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "same-origin")
		w.Header().Set("Cache-Control", "no-store")
		r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
		err := serve(v)
		if err == nil {
			return
		}
		refusal, expected := service.Explain(err)
		if !expected {
			slog.Warn("could not show a console page", "route", r.Pattern, "error", err)
		}
		if err := v.render(refusal.Status, "problem", http.StatusText(refusal.Status), v.explain(refusal)); err != nil {
			http.Error(w, refusal.Error(), refusal.Status)
		}
	})
}

// explain words a refusal that belongs to no field of a form.
func (v *visit) explain(refusal *webhook.Refusal) string {
	return sentence(strings.TrimSpace(cmp.Or(filterLabels[refusal.Field], refusal.Field) + " " + v.problemOf(refusal)))
}

func (v *visit) problemOf(refusal *webhook.Refusal) string {
	if v.InPortal || refusal.Status == http.StatusNotFound {
		return refusal.Problem
	}
	return refusal.Problem + refusal.Advice
}

// parseForm keeps a form that was cut short from being read as an empty one.
func (v *visit) parseForm() error {
	if v.request.ParseForm() != nil {
		return webhook.Invalid("", "the form is too large, or did not arrive whole; go back and send it again")
	}
	return nil
}
