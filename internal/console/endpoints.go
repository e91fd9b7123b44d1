package console

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"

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
	NewSecret     string
	Sample        string
	DryRun        *wire.DryRun
	DryRunProblem string
	// Rotation and Backfill are given only if they were posted.
	Rotation, Backfill *form
}

func (c *console) endpoint(v *visit) error {
	if v.Field("sample") != "" { // an event's page links here
		return c.dryRun(v)
	}
	return c.showEndpoint(v, endpointPage{}, nil)
}

// showEndpoint shows a refusal in the form that caused it.
func (c *console) showEndpoint(v *visit, page endpointPage, fault error) (err error) {
	id := v.id()
	if page.Endpoint, err = c.service.EndpointAtAGlance(v.ctx(), v.Tenant, id); err != nil {
		return err
	}
	dryRun := new(form)
	status, err := cmp.Or(page.Rotation, page.Backfill, dryRun).mark(v, fault)
	catalogue, catalogueErr := c.service.Catalogue(v.ctx())
	if err := cmp.Or(err, catalogueErr); err != nil {
		return err
	}
	page.Rotation, page.Backfill = cmp.Or(page.Rotation, rotationForm()), cmp.Or(page.Backfill, backfillForm())
	page.Warnings, page.DryRunProblem = catalogue.Warnings(page.Events), strings.Join(dryRun.Problems, " ")
	recent, err := c.service.Deliveries(v.ctx(), v.Tenant, wire.DeliveryQuery{EndpointID: id, Limit: recentDeliveries})
	if err != nil {
		return err
	}
	if page.DeadLetters, err = c.service.CountDeliveries(v.ctx(), v.Tenant, wire.DeliveryQuery{EndpointID: id, Unresolved: true}); err != nil {
		return err
	}
	retrying, err := c.service.Deliveries(v.ctx(), v.Tenant, wire.DeliveryQuery{EndpointID: id, Status: wire.Retrying, Limit: 1})
	if err != nil {
		return err
	}
	page.HasRetries = len(retrying.Data) > 0
	page.Recent, page.Sample = recent.Data, cmp.Or(v.Field("sample"), prettyJSON([]byte(sampleEvent)))
	return v.render(status, "endpoint", nameOf(page.Endpoint), page)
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
	return c.showEndpoint(v, page, err)
}

func (c *console) testEndpoint(v *visit) error {
	accepted, err := c.service.TestEndpoint(v.ctx(), v.Tenant, v.id(), wire.Test{})
	if err != nil {
		return err
	}
	return v.redirect(v.Link("/deliveries/"+accepted.Deliveries[0].ID, "done", "tested"))
}

// switchEndpoint is told the wanted state, so that a second click does not undo the first.
func (c *console) switchEndpoint(v *visit) error {
	patch := webhook.EndpointPatch{"isActive": strconv.AppendBool(nil, v.Field("to") == "on")}
	_, err := c.service.EditEndpoint(v.ctx(), v.Caller, v.Tenant, v.id(), service.Fixed(patch))
	return v.backToEndpoint(err)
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

func backfillForm() *form {
	return newForm(&field{Name: "since", Label: "From", Kind: momentKind}, &field{Name: "until", Label: "To", Kind: momentKind})
}

func (c *console) backfill(v *visit) error {
	since, until, err := v.period()
	if err == nil {
		v.request.Form.Set("endpointId", v.id())
		err = v.followJob(c.service.Backfill(v.ctx(), v.Tenant, v.id(), wire.Backfill{Since: since, Until: until}, service.OnConfirmation))
	}
	if err == nil {
		return nil
	}
	f := backfillForm()
	for _, field := range f.Fields() {
		field.Value = v.Moment(field.Name, "").Value
	}
	return c.showEndpoint(v, endpointPage{Backfill: f}, err)
}

func (c *console) deleteEndpoint(v *visit) error {
	if err := c.service.DeleteEndpoint(v.ctx(), v.Caller, v.Tenant, v.id()); err != nil {
		return err
	}
	return v.redirect(v.Link("/endpoints", "done", "deleted"))
}
