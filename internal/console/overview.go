package console

import (
	"net/http"
	"slices"
	"time"

	"github.com/recapito-dev/recapito/internal/service"
	"github.com/recapito-dev/recapito/wire"
)

const (
	tenantsOnOverview = 8
	pageSize          = 25
)

type overviewPage struct {
	service.Overview
	Window  window
	Windows []window
	Total   counts
	Charts  []chart
	Tenants wire.Page[wire.Tenant]
	// IsNew says that there is nothing to show yet.
	IsNew bool
	Stall string
}

func (c *console) overview(v *visit) (err error) {
	page := overviewPage{Windows: windows, Stall: c.service.Stall()}
	page.Window = windows[max(0, slices.IndexFunc(windows, func(w window) bool { return w.Name == v.Field("window") }))]
	start := page.Window.start(time.Now())
	if page.Overview, err = c.service.Overview(v.ctx(), v.Tenant, page.Window.period, start); err != nil {
		return err
	}
	page.Total, page.Charts = charts(page.Window, start, page.Counters)
	if v.AllTenants() {
		page.Tenants, err = c.service.Tenants(v.ctx(), wire.PageQuery{Limit: tenantsOnOverview})
		page.IsNew = len(page.Tenants.Data) == 0
	} else {
		var endpoints wire.Page[wire.Endpoint]
		endpoints, err = c.service.EndpointsAtAGlance(v.ctx(), v.Tenant, wire.EndpointQuery{Limit: 1})
		page.IsNew = len(endpoints.Data) == 0 && page.Total.Attempts() == 0
	}
	if err != nil {
		return err
	}
	return v.render(http.StatusOK, "overview", "Overview", page)
}

func (v *visit) pageQuery() wire.PageQuery {
	return wire.PageQuery{Limit: pageSize, Cursor: v.Field("cursor")}
}

func (c *console) tenants(v *visit) error {
	tenants, err := c.service.Tenants(v.ctx(), v.pageQuery())
	if err != nil {
		return err
	}
	return v.render(http.StatusOK, "tenants", "Tenants", tenants)
}
