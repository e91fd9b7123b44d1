package console

import (
	"cmp"
	"errors"
	"net/http"
	"strconv"

	"github.com/recapito-dev/recapito/internal/service"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

const (
	recentDeliveries = 8
	sampleEvent      = `{"type": "order.paid", "labels": {"store": "north"}, "data": {"total": 120}}`
)

func (c *console) endpoints(v *visit) error {
	if v.AllTenants() && v.Field("state") == "" {
		return v.redirect(v.Link("/tenants"))
	}
	endpoints, err := c.service.EndpointsAtAGlance(v.ctx(), v.Tenant, wire.EndpointQuery{PageQuery: v.pageQuery(), State: wire.State(v.Field("state"))})
	if err != nil {
		return err
	}
	return v.render(http.StatusOK, "endpoints", "Endpoints", endpoints)
}

type endpointPage struct {
	wire.Endpoint
	Recent []wire.Delivery
	// DeadLetters counts those that are unresolved.
	DeadLetters int
	HasRetries  bool
	// NewSecret is shown once, in the answer to the form that made it.
	NewSecret string
	Sample    string
	DryRun    *wire.DryRun
	// Problems has the fault of the form that was posted, under that form's name.
	Problems map[string]string
}

func (c *console) endpoint(v *visit) error {
	if v.Field("sample") != "" { // an event's page links here
		return c.dryRun(v)
	}
	return c.showEndpoint(v, v.id(), endpointPage{}, "", nil)
}

// showEndpoint shows a refusal beside the form that caused it.
func (c *console) showEndpoint(v *visit, id string, page endpointPage, form string, err error) error {
	status := http.StatusOK
	if refusal, ok := errors.AsType[*webhook.Refusal](err); ok {
		status, page.Problems = refusal.Status, map[string]string{form: refusal.Error()}
	} else if err != nil {
		return err
	}
	if page.Endpoint, err = c.service.EndpointAtAGlance(v.ctx(), v.Tenant, id); err != nil {
		return err
	}
	recent, err := c.service.Deliveries(v.ctx(), v.Tenant, wire.DeliveryQuery{EndpointID: id, PageQuery: wire.PageQuery{Limit: recentDeliveries}})
	if err != nil {
		return err
	}
	if page.DeadLetters, err = c.service.CountDeliveries(v.ctx(), v.Tenant, wire.DeliveryQuery{EndpointID: id, Unresolved: true}); err != nil {
		return err
	}
	retrying, err := c.service.Deliveries(v.ctx(), v.Tenant, wire.DeliveryQuery{EndpointID: id, Status: wire.Retrying, PageQuery: wire.PageQuery{Limit: 1}})
	if err != nil {
		return err
	}
	page.HasRetries = len(retrying.Data) > 0
	page.Recent, page.Sample = recent.Data, cmp.Or(v.Field("sample"), prettyJSON([]byte(sampleEvent)))
	return v.render(status, "endpoint", cmp.Or(*page.Description, page.ID), page)
}

func (c *console) newEndpoint(v *visit) error { return v.showForm("", blankEndpointForm(), nil) }

func (c *console) createEndpoint(v *visit) error {
	patch, err := endpointPatch(v.request.PostForm)
	if err != nil {
		return v.showForm("", v.request.PostForm, err)
	}
	endpoint, err := c.service.CreateEndpoint(v.ctx(), v.Caller, v.Tenant, patch)
	if err != nil {
		return v.showForm("", v.request.PostForm, err)
	}
	return c.showEndpoint(v, endpoint.ID, endpointPage{NewSecret: endpoint.Secret}, "", nil)
}

func (c *console) editEndpoint(v *visit) error {
	endpoint, err := c.service.EndpointAtAGlance(v.ctx(), v.Tenant, v.id())
	if err != nil {
		return err
	}
	values, err := endpointFormValues(endpoint)
	return v.showForm(endpoint.ID, values, err)
}

func (c *console) saveEndpoint(v *visit) error {
	patch, err := endpointPatch(v.request.PostForm)
	var saved wire.Endpoint
	if err = cmp.Or(err, c.checkFormIsFresh(v)); err == nil {
		saved, err = c.service.EditEndpoint(v.ctx(), v.Caller, v.Tenant, v.id(), patch)
	}
	if err != nil {
		return v.showForm(v.id(), v.request.PostForm, err)
	}
	if saved.Secret != "" {
		return c.showEndpoint(v, saved.ID, endpointPage{NewSecret: saved.Secret}, "", nil)
	}
	return v.backToEndpoint(nil)
}

// checkFormIsFresh keeps an old form from undoing a later change. A client key that it removed could not be had back.
func (c *console) checkFormIsFresh(v *visit) error {
	current, err := c.service.EndpointAtAGlance(v.ctx(), v.Tenant, v.id())
	if opened := v.Field("updatedAt"); err == nil && opened != "" && opened != current.UpdatedAt.String() {
		return webhook.Conflict("", "The endpoint has been changed since this form was opened. Open it again, to see how it is now.")
	}
	return err
}

func (v *visit) backToEndpoint(err error) error {
	return v.redirectUnless(err, v.Link("/endpoints/"+v.id(), "done", "saved"))
}

// dryRun takes an event as JSON, or a stored one's id.
func (c *console) dryRun(v *visit) (err error) {
	var page endpointPage
	var event wire.DryRunEvent
	if sample := v.Field("sample"); webhook.CheckID("sample", sample) == nil {
		event.EventID = sample
	} else {
		err = webhook.Decode([]byte(sample), &event)
	}
	if err == nil {
		var run wire.DryRun
		if run, err = c.service.DryRun(v.ctx(), v.Tenant, v.id(), event); err == nil {
			page.DryRun = &run
		}
	}
	return c.showEndpoint(v, v.id(), page, "dryRun", err)
}

func (c *console) testEndpoint(v *visit) error {
	accepted, err := c.service.TestEndpoint(v.ctx(), v.Tenant, v.id())
	if err != nil {
		return err
	}
	return v.redirect(v.Link("/deliveries/"+accepted.Deliveries[0].ID, "done", "tested"))
}

// switchEndpoint is told the wanted state, so that a second click does not undo the first.
func (c *console) switchEndpoint(v *visit) error {
	patch := webhook.EndpointPatch{"isActive": strconv.AppendBool(nil, v.Field("to") == "on")}
	_, err := c.service.EditEndpoint(v.ctx(), v.Caller, v.Tenant, v.id(), patch)
	return v.backToEndpoint(err)
}

func (c *console) rotateSecret(v *visit) error {
	in := wire.Rotation{Secret: v.Field("secret")}
	if seconds, err := strconv.Atoi(v.Field("overlapSeconds")); err == nil {
		in.OverlapSeconds = &seconds
	}
	rotated, err := c.service.RotateSecret(v.ctx(), v.Caller, v.Tenant, v.id(), in)
	if rotated.PublicKey != "" {
		return v.backToEndpoint(err)
	}
	return c.showEndpoint(v, v.id(), endpointPage{NewSecret: rotated.Secret}, "rotate", err)
}

func (c *console) endOverlap(v *visit) error {
	return v.backToEndpoint(c.service.EndOverlap(v.ctx(), v.Caller, v.Tenant, v.id()))
}

func (c *console) recoverEndpoint(v *visit) error {
	v.request.Form.Set("endpointId", v.id())
	return v.followJob(c.service.Recover(v.ctx(), v.Tenant, v.id(), wire.Recovery{}, service.OnConfirmation))
}

type historyPage struct {
	ID string
	wire.Page[wire.Change]
}

func (c *console) history(v *visit) error {
	changes, err := c.service.History(v.ctx(), v.Tenant, v.id(), v.pageQuery())
	if err != nil {
		return err
	}
	return v.render(http.StatusOK, "history", "History", historyPage{v.id(), changes})
}

func (c *console) backfill(v *visit) error {
	since, until, err := v.period()
	if err == nil {
		v.request.Form.Set("endpointId", v.id())
		err = v.followJob(c.service.Backfill(v.ctx(), v.Tenant, v.id(), wire.Backfill{Since: since, Until: until}, service.OnConfirmation))
	}
	if err != nil {
		return c.showEndpoint(v, v.id(), endpointPage{}, "backfill", err)
	}
	return nil
}

func (c *console) deleteEndpoint(v *visit) error {
	if err := c.service.DeleteEndpoint(v.ctx(), v.Caller, v.Tenant, v.id()); err != nil {
		return err
	}
	return v.redirect(v.Link("/endpoints", "done", "deleted"))
}
