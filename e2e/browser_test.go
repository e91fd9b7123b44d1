//go:build real

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/internal/stack"
	"github.com/recapito-dev/recapito/wire"
)

// browser is a Chromium tab that can reach only loopback. It accepts every dialog, and fails its test
// on a script error or a breach of the content policy. With SCREENSHOTS set to a folder, it saves some there.
type browser struct {
	t   *testing.T
	ctx context.Context //nolint:containedctx // it is the tab, in chromedp

	mu              sync.Mutex
	dialogs, faults []string
}

func newBrowser(t *testing.T) *browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(must(stack.Find("chromium", "chromium"))(t)), chromedp.DisableGPU,
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*patience)
	ctx, closeBrowser := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	b := &browser{t: t, ctx: ctx}
	b.do(chromedp.EmulateViewport(1360, 860))
	dialogs, messages := chromedp.Events(ctx, page.JavascriptDialogOpening), chromedp.Console(ctx)
	var listeners sync.WaitGroup
	listeners.Go(func() {
		for dialog, err := range dialogs {
			if err == nil {
				b.note(&b.dialogs, dialog.Message)
				_, _ = chromedp.Call(ctx, page.HandleJavaScriptDialog, page.HandleJavaScriptDialogParams{Accept: true})
			}
		}
	})
	listeners.Go(func() {
		for message, err := range messages {
			if text := fmt.Sprint(message); err == nil && (strings.Contains(text, "Content Security Policy") || strings.Contains(text, "Uncaught")) {
				b.note(&b.faults, text)
			}
		}
	})
	t.Cleanup(func() {
		closeTab()
		closeBrowser()
		cancel()
		listeners.Wait()
		require.Empty(t, b.faults)
	})
	return b
}

func (b *browser) note(list *[]string, text string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	*list = append(*list, text)
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

// until waits for an expression to be true. It fails to run while a page loads, and is then tried again.
func (b *browser) until(expression string) {
	b.t.Helper()
	eventually(b.t, expression, func() bool {
		done, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool](`document.readyState === "complete" && Boolean(`+expression+`)`))
		return done
	})
}

func (b *browser) sees(text string) {
	b.t.Helper()
	b.until(fmt.Sprintf("document.body.innerText.includes(%q)", text))
}

// press clicks the first link or button whose text or label begins so.
func (b *browser) press(text string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`[...document.querySelectorAll("a, button, [role=button]")].filter(e => (e.ariaLabel || e.textContent).trim().startsWith(%q))
		.slice(0, 1).map(e => setTimeout(() => e.click())).length`, text))
}

func (b *browser) fill(name, value string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`[...document.getElementsByName(%q)].map(field => field.value = %q).length`, name, value))
}

func (b *browser) signIn(tn *tenant, path string) {
	b.do(chromedp.Navigate(tn.URL+path), chromedp.SendKeys("#key", tn.Key+"\r"))
	b.sees("Sign out")
}

// shoot also checks that the page fits a phone.
func (b *browser) shoot(name string) {
	b.t.Helper()
	for _, look := range []struct {
		suffix, scheme string
		width          int64
	}{{"-phone", "light", 390}, {"-dark", "dark", 1360}, {"", "light", 1360}} {
		b.do(chromedp.EmulateViewport(look.width, 860))
		must(chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: look.scheme}},
		}))(b.t)
		if name != "asynqmon" {
			b.until("document.documentElement.scrollWidth <= innerWidth")
		}
		if dir := os.Getenv("SCREENSHOTS"); dir != "" {
			require.NoError(b.t, os.WriteFile(filepath.Join(dir, name+look.suffix+".png"), must(chromedp.Run(b.ctx, chromedp.FullScreenshot(100)))(b.t), 0o600))
		}
	}
}

func TestFromAnEmptyConsoleToAMendedWebhook(t *testing.T) {
	t.Parallel()
	tn, b := deploy(t, nil).tenant(t).as(stack.AdminKey, "default"), newBrowser(t)
	var mended atomic.Bool
	s := newSink(t, func(w http.ResponseWriter, _ hit) {
		if !mended.Load() {
			http.Error(w, markup, http.StatusBadGateway)
		}
	})
	b.do(chromedp.Navigate(tn.URL))
	b.shoot("sign-in")
	b.signIn(tn, "/")
	b.shoot("empty")

	b.press("Add an endpoint")
	for name, value := range map[string]string{
		"url": s.URL, "description": "Orders", "events": "order.*, invoice.sent", "timeoutMs": "5", "retryDelaysMs": "100",
		"auth.type": "bearer", "auth.token": "the-token", "headers": "X-Shop: north", "bodyTemplate": "", "filter": "data.total > 100",
	} {
		b.fill(name, value)
	}
	b.press("Create the endpoint")
	b.until(`document.getElementById("timeoutMs-note").innerText.includes("from 100") && document.activeElement.name === "timeoutMs"`)
	b.shoot("endpoint-form")
	b.fill("timeoutMs", "5000")
	b.press("Create the endpoint")
	b.sees("whsec_")
	endpoint := all(t, tn.Endpoints(t.Context()))[0]
	require.Equal(t, []string{"order.*", "invoice.sent"}, endpoint.Events)

	b.press("Edit")
	b.fill("rateLimit", "500")
	b.press("Save")
	b.sees("Saved.")
	endpoint.RateLimit = new(500.0)
	require.Equal(t, endpoint.EndpointSettings, tn.state(endpoint.ID).EndpointSettings)
	b.press("Run")
	b.sees("It matches.")

	// The list is live, and an id pasted in leads to the reason.
	b.press("Executions")
	b.sees("No executions yet")
	event := tn.publish("order.paid", `{"total":120,"note":"<b>bold</b>"}`, `"labels":{"store":"north"}`)
	tn.ends(tn.send(), wire.DeadLetter)
	b.sees("502")
	b.shoot("executions")
	require.Equal(t, "Bearer the-token north", s.got()[0].Header.Get("Authorization")+" "+s.got()[0].Header.Get("X-Shop"))
	b.do(chromedp.SendKeys(`[name="id"]`, " "+event.ID+" \r"))
	b.until(`document.querySelectorAll("tbody tr").length === 1`)
	b.press("order.paid")
	b.sees("Not delivered: the receiver answered 502")
	b.sees(markup)
	b.sees("<b>bold</b>")
	b.shoot("execution")

	mended.Store(true)
	b.press("Replay")
	b.sees("Succeeded")
	b.press("Dead letter")
	b.sees("Replay all 1")
	b.shoot("dead-letter")
	b.press("Replay all")
	b.sees("1 of 1")
	s.await(6)

	b.press("Endpoints")
	b.press("Orders")
	b.press("Switch off")
	b.sees("Switch on")
	tn.publish("order.paid", `{"total":500}`)
	b.fill("since", time.Now().UTC().Add(-time.Hour).Format("2006-01-02T15:04"))
	b.press("Backfill")
	b.sees("Completed")
	b.press("Executions")
	b.sees("Waiting: endpoint off")
	b.press("Endpoints")
	b.press("Orders")
	b.press("Rotate")
	b.sees("The previous secret signs too")
	b.shoot("endpoint")
	b.press("Switch on")
	b.sees("Switch off")
	b.press("Send a test")
	b.sees("Succeeded")
	b.press("Overview")
	b.until(`document.querySelector("rect.good[height]:not([height='0.00'])")`)
	b.shoot("overview")
	b.press("API reference")
	b.sees("/webhooks/events/batch")
	b.shoot("reference")
}

func TestAPollEndpointAndABankInABrowser(t *testing.T) {
	tn, b := begin(t), newBrowser(t)
	query := "?tenant=" + tn.Tenant
	b.signIn(tn, "/console/new-endpoint"+query)
	for name, value := range map[string]string{"url": "typed before the kind was chosen", "kind": "poll", "id": "warehouse", "profile": "svix", "signing": "ed25519"} {
		b.fill(name, value)
	}
	b.until(`!document.getElementById("url").checkVisibility() && !document.getElementById("tls.ca").checkVisibility()`)
	b.press("Create the endpoint")
	b.sees("recapito listen --poll warehouse")
	before := tn.state("warehouse")
	b.sees(*before.PublicKey)
	b.shoot("poll-endpoint")
	b.press("Edit")
	b.until(`!document.getElementById("url").checkVisibility()`)
	b.shoot("poll-form")
	b.press("Save")
	b.sees("Saved.")
	require.Equal(t, before.EndpointSettings, tn.state("warehouse").EndpointSettings)
	require.Equal(t, before.PublicKey, tn.state("warehouse").PublicKey)

	soon := must(stack.NewCertificate("soon", nil, time.Now().AddDate(0, 0, 20)))(t)
	bank := tn.endpoint("https://127.0.0.1:1/hooks", tlsSettings(t, soon, soon), `"successStatuses":[302]`, `"events":["none"]`)
	b.do(chromedp.Navigate(tn.URL + "/console/endpoints/" + bank.ID + "/edit" + query))
	b.shoot("bank-form")
	b.press("Save")
	b.sees("client certificate expires on")
	b.shoot("bank")
	require.Equal(t, bank.EndpointSettings, tn.state(bank.ID).EndpointSettings)
	b.press("Endpoints")
	b.sees("Polled by its receiver")
	b.shoot("expiring")
}

func TestAsynqmonInABrowser(t *testing.T) {
	t.Parallel()
	tn, b, s := deploy(t, nil).tenant(t), newBrowser(t), failingSink(t, 500)
	tn.endpoint(s.URL, oneAttempt)
	id := tn.send()
	tn.inTab("archived", id, 0)
	b.signIn(tn, "/console/")
	b.press("Queue")
	b.press("mc:webhook-delivery")
	b.press("Archived")
	b.sees("HTTP_STATUS: the receiver answered 500")
	b.shoot("asynqmon")

	hover := func() {
		b.until(`document.querySelector("tbody tr:has([type=checkbox]) td:last-child")
			?.dispatchEvent(new MouseEvent("mouseover", {bubbles: true})) && document.querySelector("tbody [title=Run]")`)
	}
	hover()
	b.until(`setTimeout(() => document.querySelector("tbody [title=Delete]").click())`)
	eventually(t, "the refusal to be shown", func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		return len(b.dialogs) > 0 && strings.Contains(b.dialogs[0], "POST /webhooks/deliveries/")
	})
	s.status.Store(200)
	b.do(chromedp.Reload())
	hover()
	b.until(`setTimeout(() => document.querySelector("tbody [title=Run]").click())`)
	require.Equal(t, wire.Succeeded, tn.attempted(id, 2).Status)
}
