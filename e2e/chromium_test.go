//go:build real

package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/runtime"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/recapito-dev/recapito/internal/stack"
)

// browser is a Chromium tab that can reach only loopback. It accepts every dialog, and fails its test
// on a script error or a breach of the content policy. With SCREENSHOTS set to a folder, it saves some there.
type browser struct {
	t   *testing.T
	ctx context.Context //nolint:containedctx // it is the tab, in chromedp

	framed bool // its expressions run in the page's frame
	*heard
}

type heard struct {
	mu              sync.Mutex
	dialogs, faults []string
}

func newBrowser(t *testing.T) *browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(must(stack.Find("chromium", "chromium"))(t)), chromedp.DisableGPU,
		chromedp.Flag("host-resolver-rules", "MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true), chromedp.IgnoreCertErrors,
		chromedp.Flag("test-third-party-cookie-phaseout", true), chromedp.Flag("disable-site-isolation-trials", true)) // the last lets the tab reach into its frame
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*patience)
	ctx, closeBrowser := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	b := &browser{t: t, ctx: ctx, heard: new(heard)}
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

// takeFault reports whether there has been a fault with this text, which is then no longer one.
func (b *browser) takeFault(text string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	before := len(b.faults)
	b.faults = slices.DeleteFunc(b.faults, func(fault string) bool { return strings.Contains(fault, text) })
	return len(b.faults) < before
}

func (b *browser) inFrame() *browser {
	return &browser{t: b.t, ctx: b.ctx, framed: true, heard: b.heard}
}

func (b *browser) isTrue(expression string) bool {
	if !b.framed {
		holds, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool](expression))
		return holds
	}
	tree, err := chromedp.Call(b.ctx, page.GetFrameTree, cdp.Empty{})
	if err != nil || len(tree.FrameTree.ChildFrames) == 0 {
		return false
	}
	world, err := chromedp.Call(b.ctx, page.CreateIsolatedWorld, page.CreateIsolatedWorldParams{FrameID: tree.FrameTree.ChildFrames[0].Frame.ID, WorldName: "test"})
	if err != nil {
		return false
	}
	value, err := chromedp.Call(b.ctx, runtime.Evaluate, runtime.EvaluateParams{Expression: expression, ContextID: world.ExecutionContextID})
	return err == nil && string(value.Result.Value) == "true"
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

// until waits for an expression to be true. It fails to run while a page loads, and is then tried again.
func (b *browser) until(expression string) {
	b.t.Helper()
	eventually(b.t, expression, func() bool {
		return b.isTrue(`document.readyState === "complete" && Boolean(` + expression + `)`)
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
		if strings.HasPrefix(name, "portal") && b.isTrue("frames.length > 0") {
			b.inFrame().until("document.documentElement.scrollWidth <= innerWidth && Math.abs(innerHeight - document.body.getBoundingClientRect().height) < 2")
		}
		if dir := os.Getenv("SCREENSHOTS"); dir != "" {
			require.NoError(b.t, os.WriteFile(filepath.Join(dir, name+look.suffix+".png"), must(chromedp.Run(b.ctx, chromedp.FullScreenshot(100)))(b.t), 0o600))
		}
	}
}
