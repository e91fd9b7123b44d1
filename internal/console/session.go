package console

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/recapito-dev/recapito/internal/service"
	"github.com/recapito-dev/recapito/internal/webhook"
)

// SessionCookie holds a sign-in. asynqmon takes it too; the API does not.
const SessionCookie = "recapito_session"

const maxSignInBytes = 8 << 10

// admit checks the session, the scope and the tenant before a route runs.
func (c *console) admit(v *visit, r route) (err error) {
	if v.Caller, err = c.service.Resume(v.ctx(), v.session()); errors.Is(err, service.ErrSignedOut) {
		v.setSession("", -1)
		return v.signInPage(http.StatusUnauthorized, "You have signed out. Sign in again.")
	} else if isRefusal(err) {
		next := url.Values{}
		if v.request.Method == http.MethodGet {
			next.Set("next", v.request.URL.RequestURI())
		}
		return v.redirect(root + "/sign-in?" + next.Encode())
	} else if err != nil {
		return err
	}
	if err := v.chooseTenant(); err != nil {
		return err
	}
	if err := cmp.Or(v.Caller.Require(r.scope), webhook.CheckText("id", v.id(), 255), v.parseForm()); err != nil {
		return err
	}
	if r.oneTenant && v.AllTenants() {
		return v.redirect(v.Link("/tenants"))
	}
	return c.serveOnce(v, r.serve)
}

// chooseTenant refuses a page or a form of another tenant than the session's. All of a browser's tabs share one
// session, so a link that is opened in one tab changes whom the others act for.
func (v *visit) chooseTenant() (err error) {
	named := strings.TrimSpace(v.request.URL.Query().Get("tenant"))
	if v.Caller.IsAdmin() {
		v.Tenant, err = v.Caller.Tenant(cmp.Or(named, webhook.AllTenants), true)
		v.SignedIn = err == nil
		return err
	}
	v.Tenant, v.SignedIn = v.Caller.Key.Tenant, true
	if named != v.Tenant && (named != "" || v.request.Method == http.MethodPost) {
		return webhook.Forbidden("This browser is now signed in for %s, and that page is not theirs. Nothing was changed. "+
			"To go on, open that page's own link again, or sign in again.", v.Tenant)
	}
	return nil
}

func (v *visit) session() string {
	if cookie, err := v.request.Cookie(SessionCookie); err == nil {
		return cookie.Value
	}
	return ""
}

func isRefusal(err error) bool {
	_, refused := errors.AsType[*webhook.Refusal](err)
	return refused
}

func (v *visit) signInPage(status int, problem string) error {
	return v.render(status, "sign-in", "Sign in", problem)
}

func (c *console) signIn(v *visit) error {
	v.request.Body = http.MaxBytesReader(v.response, v.request.Body, maxSignInBytes)
	next := v.Field("next")
	if !strings.HasPrefix(next, root+"/") || strings.ContainsAny(next, "\\\r\n") || strings.Contains(next, "..") {
		next = root + "/"
	}
	return c.startSession(v, strings.TrimSpace(v.request.PostFormValue("key")), next, "That key is unknown or revoked, or lacks the scope webhooks:read.")
}

// enterPortal redirects at once, so that the token leaves the address bar.
func (c *console) enterPortal(v *visit) error {
	return c.startSession(v, v.Field("token"), root+"/", "This link has expired or was revoked. Ask whoever sent it for a new one.")
}

func (c *console) startSession(v *visit, token, next, problem string) error {
	session, err := c.service.SignIn(v.ctx(), token)
	if isRefusal(err) {
		return v.signInPage(http.StatusUnauthorized, problem)
	} else if err != nil {
		return err
	}
	if err := c.service.SignOut(v.ctx(), v.session()); err != nil { // nobody could sign out of it afterwards
		return err
	}
	v.setSession(session, int(service.SessionLength.Seconds()))
	return v.redirect(next)
}

func (c *console) signOut(v *visit) error {
	if err := c.service.SignOut(v.ctx(), v.session()); err != nil {
		return err
	}
	v.setSession("", -1)
	return v.redirect(root + "/sign-in")
}

func (v *visit) setSession(session string, maxAge int) {
	header := v.request.Header
	http.SetCookie(v.response, &http.Cookie{ //nolint:gosec // Secure would lock out plain HTTP on a private network
		Name: SessionCookie, Value: session, Path: "/", MaxAge: maxAge, HttpOnly: true, SameSite: http.SameSiteLaxMode,
		Secure: header.Get("X-Forwarded-Proto") == "https" || strings.HasPrefix(header.Get("Origin"), "https:"),
	})
}
