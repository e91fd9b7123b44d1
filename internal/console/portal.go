package console

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/recapito-dev/recapito/internal/service"
)

// The portal is the console's pages for the holder of a link, under /portal/REF. Each link has its own REF, so two in one
// browser never mix. In a tab, REF only scopes a cookie. In a frame, where cookies may be blocked, it is the session itself.
const portalRoot = "/portal"

// Portal is the operator's choices for it. Any may be empty.
type Portal struct {
	// Origins may frame it.
	Origins      []string
	PublicOrigin string
	Name, Color  string
	Logo         []byte
	LogoType     string
}

// brand is whose name a page carries. Logo is an address.
type brand struct{ Name, Logo string }

var ownBrand = brand{"Recapito", consoleRoot + "/static/logo.svg"}

func (p Portal) brand() brand {
	switch {
	case p.Logo != nil:
		return brand{p.Name, portalRoot + "/logo"}
	case p.Name != "":
		return brand{Name: p.Name}
	}
	return ownBrand
}

func (p Portal) serveColor(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/css")
	if p.Color != "" {
		_, _ = fmt.Fprintf(w, ":root { --brand: %s; }\n", p.Color) // fails only when the visitor has gone
	}
}

func (p Portal) serveLogo(w http.ResponseWriter, r *http.Request) {
	if p.Logo == nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", p.LogoType)
	w.Header().Set("Content-Security-Policy", "sandbox") // an SVG may have scripts
	_, _ = w.Write(p.Logo)
}

// place gives a visit its root and its brand, and returns who may frame its page.
func (p Portal) place(v *visit) (ancestors string) {
	ref := v.request.PathValue("ref")
	if v.InPortal = ref != "" || v.request.URL.Path == service.PortalPath; !v.InPortal {
		v.Root, v.Brand = consoleRoot, ownBrand
		return "'none'"
	}
	v.Root, v.Brand = portalRoot+"/"+ref, p.brand()
	return cmp.Or(strings.Join(p.Origins, " "), "'none'")
}

// enterPortal redirects at once, so that the token leaves the address bar.
func (c *console) enterPortal(v *visit) error {
	if err := c.startSession(v, v.Field("token")); isRefusal(err) {
		return v.askForKey(http.StatusUnauthorized, "")
	} else if err != nil {
		return err
	}
	return v.redirect(v.Root + safePath(v.Field("next")))
}

// startPortalSession gives a new session of a link its root.
func (c *console) startPortalSession(v *visit, in service.SignedIn) {
	v.Caller, v.InPortal, v.Brand = in.Caller, true, c.portal.brand()
	// A browser sends this header over HTTPS only. Without it, the page may be in a frame.
	if len(c.portal.Origins) > 0 && v.request.Header.Get("Sec-Fetch-Dest") != "document" {
		v.Root = portalRoot + "/" + in.Session
		return
	}
	v.Root = portalRoot + "/" + in.Key.View().ID
	c.setCookie(v, in.Session, in.EndsAt)
}

// tokenOf takes a whole link for its token.
func tokenOf(text string) string {
	if link, err := url.Parse(text); err == nil && link.Path == service.PortalPath {
		return link.Query().Get("token")
	}
	return text
}
