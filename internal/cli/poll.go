package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/recapito-dev/recapito/client"
	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/receiver"
	"github.com/recapito-dev/recapito/wire"
)

const (
	// pollWait is under the minute after which many proxies end a silent request.
	pollWait = 25 * time.Second
	// pollPatience is how much longer than that a poll's answer is waited for. A laptop that has slept has dead connections.
	pollPatience   = 10 * time.Second
	reconnectPause = 2 * time.Second
)

// forwarder follows no redirect, as a worker would not. It waits as long as an endpoint's longest timeout.
var forwarder = &http.Client{
	Transport: new(http.Transport), Timeout: time.Minute,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// poll takes one webhook at a time, so that none times out behind a slow one, or is held when the command is stopped.
func (c *Listen) poll(ctx context.Context) error {
	api, err := c.preparePolling(ctx)
	if err != nil {
		return err
	}
	// The first call does not wait, so that a wrong key, endpoint or URL is reported at once.
	for reached, failing, wait := false, false, time.Duration(0); ; {
		polling, cancel := context.WithTimeout(ctx, wait+pollPatience)
		requests, err := api.Poll(polling, c.Poll, wire.Poll{Max: new(1), WaitMs: int(wait.Milliseconds())})
		cancel()
		refusal, refused := errors.AsType[*wire.Error](err)
		switch {
		case ctx.Err() != nil:
			return nil //nolint:nilerr // it was stopped
		case err != nil && (!reached || refused && refusal.StatusCode < http.StatusInternalServerError && refusal.StatusCode != http.StatusTooManyRequests):
			return err
		case err != nil && !failing:
			fmt.Fprintln(os.Stderr, "Could not poll; trying again:", Printable(err.Error()))
		case err == nil && (!reached || failing):
			fmt.Fprintln(os.Stderr, "Polling the endpoint", Printable(c.Poll))
		}
		if reached, failing, wait = true, err != nil, pollWait; failing {
			wait = 0
			loop.Sleep(ctx, reconnectPause)
		}
		for _, request := range requests {
			if err := c.handlePolled(ctx, api, request); err != nil && ctx.Err() == nil {
				printNotHandled(fmt.Sprintf("%s: %v", request.DeliveryID, err))
			}
		}
	}
}

func (c *Listen) preparePolling(ctx context.Context) (*client.Client, error) {
	if target, err := url.Parse(c.Forward); c.Forward != "" && (err != nil || target.Host == "" || target.Scheme != "http" && target.Scheme != "https") {
		return nil, UsageError("--forward: must be a full URL, such as http://localhost:3000/webhooks")
	}
	if c.As != "" {
		return nil, UsageError("--as: does not go with --poll, whose endpoint has no URL")
	}
	api, err := c.client()
	if err == nil && c.Register {
		generated := len(c.Secret) == 0
		if err = c.register(ctx, c.Poll, ""); err == nil && generated {
			fmt.Fprintf(os.Stderr, "Its secret is now %s\nGive that to your server. To keep it the next time, pass it as --secret.\n", c.Secret[0])
		}
	}
	if err != nil || len(c.Secret) > 0 {
		return api, err
	}
	// A key that can only poll may not read the endpoint, and then there is no public key to be had.
	if endpoint, err := api.Endpoint(ctx, c.Poll); err == nil && endpoint.PublicKey != nil {
		c.Secret = []string{*endpoint.PublicKey}
	} else {
		fmt.Fprintln(os.Stderr, "Without --secret, signatures are not checked here.")
	}
	return api, nil
}

func (c *Listen) handlePolled(ctx context.Context, api *client.Client, request wire.Polled) error {
	header := http.Header{}
	for name, value := range request.Headers {
		header.Set(name, value)
	}
	got := received{ID: request.DeliveryID, Type: header.Get("X-MailingCore-Event"), Body: []byte(request.Body)}
	if len(c.Secret) > 0 {
		hook, err := receiver.Verifier{Secrets: c.Secret}.Verify(header, got.Body)
		if err != nil {
			return err
		}
		got = receivedFrom(hook, header)
	}
	var err error
	if got.Status = c.nextStatus(); got.Status == http.StatusOK && c.Forward != "" {
		if got.Status, err = c.forward(ctx, header, request.Body); err != nil {
			return fmt.Errorf("forward it: %w", err)
		}
	}
	if c.print(got); !c.stall(ctx) || got.Status/100 != 2 {
		return nil
	}
	// The work is done, so it is acknowledged even if the command is being stopped.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), pollPatience)
	defer cancel()
	acked, err := api.Ack(ctx, c.Poll, request.DeliveryID)
	switch {
	case err != nil:
		return fmt.Errorf("acknowledge it: %w", err)
	case len(acked.Ignored) > 0:
		return errors.New("it took longer than the endpoint's timeoutMs, so the attempt has failed")
	}
	return nil
}

func (c *Listen) forward(ctx context.Context, header http.Header, body string) (status int, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.Forward, strings.NewReader(body))
	if err != nil {
		return 0, err
	}
	request.Header, request.Close = header, true // a server under development restarts often
	response, err := forwarder.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	return response.StatusCode, nil
}
