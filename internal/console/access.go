package console

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

type accessPage struct {
	LinkForm, KeyForm *form
	// Keys has the links too. Only the admin sees them.
	Keys    wire.Page[wire.Key]
	NewLink *wire.PortalLink
	NewKey  *wire.Key
}

func (v *visit) linkForm() *form {
	f := newForm(&field{Name: "ttlSeconds", Label: "Lasts for", Kind: choiceKind,
		Choices: []choice{{"3600", "An hour"}, {"86400", "A day"}, {"604800", "A week"}, {"2592000", "30 days"}}})
	if v.CanManage() {
		f.Sections[0].Fields = append(f.Fields(), &field{Name: "readOnly", Label: "Read-only", Kind: flagKind})
	}
	return f
}

func (v *visit) keyForm() *form {
	name := &field{Name: "name", Label: "Name", Kind: textKind, Placeholder: "checkout"}
	scopes := &field{Name: "scopes", Label: "It may", Kind: ticksKind, Choices: []choice{
		{string(wire.ScopePublish), "Publish events"}, {string(wire.ScopeRead), "Read endpoints and the log"}, {string(wire.ScopeManage), "Manage endpoints and deliveries"},
	}}
	if v.AllTenants() {
		scopes.Choices = append(scopes.Choices, choice{string(wire.ScopeEventTypes), "Manage event types"}, choice{string(wire.ScopeMetrics), "Read metrics"})
		return newForm(name, scopes)
	}
	scopes.Choices = append(scopes.Choices, choice{string(wire.ScopePoll), "Poll one endpoint, and nothing else"})
	return newForm(name, scopes, &field{Name: "endpointId", Label: "Endpoint id", Kind: textKind, Help: "Only for a key that polls."})
}

func (c *console) access(v *visit) error { return c.showAccess(v, accessPage{}, nil) }

func (c *console) showAccess(v *visit, page accessPage, fault error) error {
	status, err := cmp.Or(page.LinkForm, page.KeyForm, new(form)).mark(v, fault)
	if err == nil && v.Caller.IsAdmin() {
		page.Keys, err = c.service.Keys(v.ctx(), v.Tenant, v.pageQuery())
	}
	if err != nil {
		return err
	}
	page.LinkForm, page.KeyForm = cmp.Or(page.LinkForm, v.linkForm()), cmp.Or(page.KeyForm, v.keyForm())
	v.request.URL.Path = consoleRoot + "/access" // the pager links to the page, and not to the form that led here
	return v.render(status, "access", "Access", page)
}

func (c *console) createPortalLink(v *visit) error {
	f, in := v.linkForm(), wire.NewPortalLink{TTLSeconds: v.number("ttlSeconds")}
	if f.read(v.request.PostForm); v.Field("readOnly") != "" {
		in.Scopes = []wire.Scope{wire.ScopeRead}
	}
	link, err := c.service.CreatePortalLink(v.ctx(), v.Caller, v.Tenant, in)
	if err != nil {
		return c.showAccess(v, accessPage{LinkForm: f}, err)
	}
	return c.showAccess(v, accessPage{NewLink: &link}, nil)
}

func (c *console) createKey(v *visit) error {
	f, in := v.keyForm(), wire.NewKey{Name: v.Field("name"), EndpointID: v.Field("endpointId")}
	f.read(v.request.PostForm)
	for _, scope := range v.Fields("scopes") {
		in.Scopes = append(in.Scopes, wire.Scope(scope))
	}
	key, err := c.service.CreateKey(v.ctx(), v.Tenant, in)
	if err != nil && unlessGone(err) == nil {
		err = webhook.Invalid("endpointId", "is not the id of any endpoint of this tenant")
	} else if err != nil && in.Scopes == nil {
		err = errors.Join(webhook.Invalid("scopes", "Tick at least one"), err)
	}
	if err != nil {
		return c.showAccess(v, accessPage{KeyForm: f}, err)
	}
	return c.showAccess(v, accessPage{NewKey: &key}, nil)
}

func (c *console) revokeKey(v *visit) error {
	return v.redirectUnless(unlessGone(c.service.RevokeKey(v.ctx(), v.Tenant, v.id())), v.Link("/access", "done", "revoked"))
}

// unlessGone lets a second click on a button that removes something have the result of the first.
func unlessGone(err error) error {
	if refusal, ok := errors.AsType[*webhook.Refusal](err); ok && refusal.Status == http.StatusNotFound {
		return nil
	}
	return err
}
