package console

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	"github.com/recapito-dev/recapito/internal/service"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/wire"
)

func (c *console) deliveries(v *visit) error {
	var page listPage[wire.Delivery]
	q, err := v.deliveryQuery()
	if id := v.Field("id"); id != "" {
		if err = c.findID(v, id); err == nil {
			return nil
		}
	}
	if err == nil {
		page.Page, err = c.service.Deliveries(v.ctx(), v.Tenant, q)
	}
	return showList(v, "deliveries", "Deliveries", page, err)
}

func (c *console) deadLetter(v *visit) error {
	var page listPage[wire.Delivery]
	q, err := v.deliveryQuery()
	if q.Status, q.Unresolved = wire.DeadLetter, true; err == nil {
		page.Unresolved, err = c.service.CountDeliveries(v.ctx(), v.Tenant, q)
	}
	if err == nil {
		page.Page, err = c.service.Deliveries(v.ctx(), v.Tenant, q)
	}
	return showList(v, "dead-letter", "Dead letter", page, err)
}

type deliveryPage struct {
	wire.Delivery
	// Replay is its latest, if it has one.
	Replay *wire.Delivery
}

func (c *console) delivery(v *visit) (err error) {
	var page deliveryPage
	if page.Delivery, err = c.service.Delivery(v.ctx(), v.Tenant, v.id()); err != nil {
		return err
	}
	if page.ReplayedAs != nil {
		replay, err := c.service.Delivery(v.ctx(), v.Tenant, *page.ReplayedAs)
		if err != nil {
			return err
		}
		page.Replay = &replay
	}
	return v.render(http.StatusOK, "delivery", page.Event, page)
}

// deliveryActions has the message of each action that needs one. The rest show in the delivery's own state, which may have moved on.
var deliveryActions = map[wire.JobKind]string{wire.RetryJob: "", wire.ReplayJob: "replayed", wire.CancelJob: "", wire.DismissJob: ""}

func (v *visit) deliveryAction() (wire.JobKind, error) {
	kind := wire.JobKind(v.request.PathValue("action"))
	if _, known := deliveryActions[kind]; !known {
		return kind, webhook.NotFound("page", v.request.URL.Path)
	}
	return kind, nil
}

// stateOf goes in each form that sends a delivery again, so that a stale page sends nothing.
func stateOf(d wire.Delivery) string {
	return fmt.Sprint(d.Status, " ", d.Attempt, " ", d.ReplayedAt)
}

// act does something to a delivery, and shows the delivery that results.
func (c *console) act(v *visit) error {
	kind, err := v.deliveryAction()
	if err != nil {
		return err
	}
	delivery, err := c.service.Act(v.ctx(), v.Tenant, v.id(), kind, func(d wire.Delivery) bool {
		return kind == wire.CancelJob && d.Status.Unfinished() || stateOf(d) == v.Field("seen")
	})
	if errors.Is(err, service.ErrChanged) {
		return v.redirect(v.Link("/deliveries/"+v.id(), "done", "changed"))
	}
	return v.redirectUnless(err, v.Link("/deliveries/"+delivery.ID, "done", deliveryActions[kind]))
}

func (c *console) bulk(v *visit) error {
	kind, kindErr := v.deliveryAction()
	q, err := v.deliveryQuery()
	if err := cmp.Or(kindErr, err); err != nil {
		return err
	}
	if kind == wire.ReplayJob && q.Status == "" { // as the job takes it
		v.request.Form.Set("status", string(wire.DeadLetter))
	}
	return v.followJob(c.service.Bulk(v.ctx(), v.Tenant, kind, q.Selection(), service.OnConfirmation))
}
