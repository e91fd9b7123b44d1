package console

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/recapito-dev/recapito/internal/service"
	"github.com/recapito-dev/recapito/internal/webhook"
)

const (
	// SessionCookie holds a sign-in. asynqmon takes it too; the API does not.
	SessionCookie = "recapito_session"
	portalCookie  = "portal_session"
	// keyField, in any form, signs in before the form is acted on.
	keyField = "signInKey"
	// maxUnsignedBytes bounds a form of someone who is not signed in.
	maxUnsignedBytes = 256 << 10
	badKey           = "That key is unknown or revoked, lacks the scope webhooks:read, or is a platform key."
)

// admit checks the session, the scope and the tenant before a route runs.
func (c *console) admit(v *visit, r route) (err error) {
	if v.Caller, err = c.service.Resume(v.ctx(), v.session()); err == nil && v.Caller.IsPortal() != v.InPortal {
		err = webhook.Unauthorized("the session is not for these pages")
	}
	if isRefusal(err) {
		if renewed, err := c.renew(v, errors.Is(err, service.ErrSignedOut)); !renewed {
			return err
		}
	} else if err != nil {
		return err
	}
	if err := v.chooseTenant(); err != nil {
		return err
	}
	if v.InPortal && !v.Caller.Can(r.scope) {
		return webhook.Forbidden("This link is read-only, so nothing was changed. Ask for one that may make changes.")
	}
	if err := cmp.Or(v.Caller.Require(r.scope), webhook.CheckText("id", v.id(), 255), v.parseForm()); err != nil {
		return err
	}
	v.request.PostForm.Del(keyField)
	if r.oneTenant && v.AllTenants() {
		return v.redirect(v.Link("/tenants"))
	}
	return c.serveOnce(v, r.serve)
}

// renew asks for a key or a link when there is no session. A form that was posted is kept, and comes back with the key.
func (c *console) renew(v *visit, signedOut bool) (renewed bool, err error) {
	v.request.Body = http.MaxBytesReader(v.response, v.request.Body, maxUnsignedBytes)
	if err := v.parseForm(); err != nil {
		return false, webhook.Unauthorized("the session has ended, and the form is too large to keep; sign in again in another tab, and then reload this one")
	}
	problem := ""
	switch key := strings.TrimSpace(v.request.PostForm.Get(keyField)); {
	case key != "":
		if problem = badKey; v.InPortal {
			problem = "That link has expired too, or is not whole."
		}
		if err := c.startSession(v, key); !isRefusal(err) {
			return err == nil, err
		}
	case signedOut:
		problem = "You have signed out."
		c.setCookie(v, "", time.Time{})
	case v.request.Method == http.MethodGet && !v.InPortal:
		return false, v.redirect(consoleRoot + "/sign-in?" + url.Values{"next": {v.request.URL.RequestURI()}}.Encode())
	}
	return false, v.askForKey(http.StatusUnauthorized, problem)
}

// chooseTenant refuses a page or a form of another tenant than the session's. All of a browser's tabs share the console's
// session, so a sign-in in one tab changes whom the others act for.
func (v *visit) chooseTenant() (err error) {
	named := strings.TrimSpace(v.request.URL.Query().Get("tenant"))
	if v.Caller.IsAdmin() {
		if named = cmp.Or(named, webhook.AllTenants); named != webhook.AllTenants {
			err = webhook.CheckTenant("The tenant's id", named)
		}
		if v.Tenant, v.SignedIn = webhook.AllTenants, true; err == nil {
			v.Tenant = named
		}
		return err
	}
	v.Tenant, v.SignedIn = v.Caller.Key.Tenant, true
	if named != v.Tenant && (named != "" || v.request.Method == http.MethodPost) {
		return webhook.Forbidden("This browser is now signed in for %s, and that page is not theirs. Nothing was changed. "+
			"To go on, open that page's own link again, or sign in again.", v.Tenant)
	}
	return nil
}

func (v *visit) cookie() (name, path string) {
	if v.InPortal {
		return portalCookie, v.Root + "/"
	}
	return SessionCookie, "/"
}

func (v *visit) session() string {
	name, _ := v.cookie()
	if cookie, err := v.request.Cookie(name); err == nil {
		return cookie.Value
	}
	return v.request.PathValue("ref")
}

func isRefusal(err error) bool { return webhook.Refusals(err) != nil }

// keyPage asks for a key, or in the portal for a new link.
type keyPage struct {
	Problem string
	// Action and Kept are those of a form that was posted without a session.
	Action string
	Kept   url.Values
	Next   string
}

func (v *visit) askForKey(status int, problem string) error {
	page := keyPage{Problem: problem, Next: v.Field("next")}
	if path := v.request.URL.Path; path != consoleRoot+"/sign-in" && path != service.PortalPath {
		page.Next = strings.TrimPrefix(v.request.URL.RequestURI(), v.portalRootOfRequest())
		if v.request.Method == http.MethodPost {
			page.Action, page.Kept = v.request.URL.RequestURI(), url.Values{}
		}
	}
	for name, values := range v.request.PostForm {
		if page.Kept == nil || name == keyField {
			continue
		}
		if page.Kept[name] = values; isPrivateKey(strings.Join(values, "")) {
			page.Kept[name] = []string{withheldKey}
		}
	}
	if v.InPortal {
		return v.render(status, "link-ended", "This link has ended", page)
	}
	return v.render(status, "sign-in", "Sign in", page)
}

// portalRootOfRequest is empty in the console.
func (v *visit) portalRootOfRequest() string {
	if ref := v.request.PathValue("ref"); ref != "" {
		return portalRoot + "/" + ref
	}
	return ""
}

// safePath returns a path that stays below whatever it is put after.
func safePath(path string) string {
	if !strings.HasPrefix(path, "/") || strings.ContainsAny(path, "\\\r\n") || strings.Contains(path, "..") {
		return "/"
	}
	return path
}

func (c *console) signIn(v *visit) error {
	v.request.Body = http.MaxBytesReader(v.response, v.request.Body, maxUnsignedBytes)
	if err := c.startSession(v, strings.TrimSpace(v.request.PostFormValue("key"))); isRefusal(err) {
		return v.askForKey(http.StatusUnauthorized, badKey)
	} else if err != nil {
		return err
	}
	next, inConsole := strings.CutPrefix(v.Field("next"), consoleRoot)
	if !inConsole || v.InPortal {
		next = "/"
	}
	return v.redirect(v.Root + safePath(next))
}

// startSession sets the visit's caller. A link always leads into the portal, and nothing else does.
func (c *console) startSession(v *visit, token string) error {
	in, err := c.service.SignIn(v.ctx(), tokenOf(token))
	switch {
	case err != nil:
		return err
	case in.IsPortal() && (v.InPortal || v.request.URL.Path == consoleRoot+"/sign-in"):
		c.startPortalSession(v, in)
		return nil
	case v.InPortal || in.IsPortal():
		return webhook.Unauthorized("that key is not for these pages")
	}
	if err := c.service.SignOut(v.ctx(), v.session()); err != nil { // nobody could sign out of it afterwards
		return err
	}
	v.Caller = in.Caller
	c.setCookie(v, in.Session, in.EndsAt)
	return nil
}

func (c *console) signOut(v *visit) error {
	if err := c.service.SignOut(v.ctx(), v.session()); err != nil {
		return err
	}
	if c.setCookie(v, "", time.Time{}); v.InPortal {
		return v.redirect(v.Root + "/")
	}
	return v.redirect(consoleRoot + "/sign-in")
}

// setCookie removes the cookie if endsAt has passed.
func (c *console) setCookie(v *visit, session string, endsAt time.Time) {
	name, path := v.cookie()
	header := v.request.Header
	http.SetCookie(v.response, &http.Cookie{ //nolint:gosec // Secure would lock out plain HTTP on a private network
		Name: name, Value: session, Path: path, MaxAge: max(int(time.Until(endsAt).Seconds())+1, -1), HttpOnly: true, SameSite: http.SameSiteLaxMode,
		Secure: header.Get("X-Forwarded-Proto") == "https" || strings.HasPrefix(header.Get("Origin"), "https:") || c.portal.PublicOrigin == "https://"+v.request.Host,
	})
}
