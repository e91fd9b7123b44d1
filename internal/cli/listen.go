package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/recapito-dev/recapito/internal/app"
	"github.com/recapito-dev/recapito/internal/loop"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/receiver"
	"github.com/recapito-dev/recapito/wire"
)

// Listen is a local receiver.
type Listen struct {
	Addr      string        `default:"127.0.0.1:9000" placeholder:"HOST:PORT" help:"Where to listen."`
	Secret    []string      `env:"RECAPITO_SECRET" sep:"none" help:"The endpoint's secret or public key. Repeat it to accept several."`
	Poll      string        `placeholder:"ENDPOINT" help:"Take this poll endpoint's webhooks from the server, in place of listening. It needs no tunnel."`
	Forward   string        `placeholder:"URL" help:"With --poll, hand each webhook to this local server, and acknowledge it on a 2xx."`
	Register  bool          `help:"Set up the endpoint listen-PORT, or the one of --poll, for this receiver, and send it a test event."`
	As        string        `placeholder:"URL" help:"With --register, the URL at which workers reach this receiver."`
	Fail      bool          `help:"Fail every webhook."`
	FailFirst int64         `placeholder:"N" help:"Fail the first N webhooks."`
	Status    int           `default:"500" help:"The status of a failure."`
	Stall     time.Duration `placeholder:"DURATION" help:"Wait this long before each answer."`
	Connection

	handled atomic.Int64
}

// Help gives kong the examples.
func (*Listen) Help() string {
	return `Examples:

	recapito listen --register
	recapito listen --secret whsec_… --fail-first 2
	recapito listen --register --stall 30s
	recapito listen --poll ENDPOINT --secret whsec_… --forward http://localhost:3000/webhooks`
}

// Run implements the command.
func (c *Listen) Run(ctx context.Context) error {
	switch {
	case c.Status < 300 || c.Status > 599:
		return UsageError("--status: must be from 300 to 599")
	case c.Poll != "":
		return c.poll(ctx)
	case c.Forward != "":
		return UsageError("--forward: goes with --poll ENDPOINT")
	case len(c.Secret) == 0 && !c.Register:
		return UsageError("give the endpoint's --secret, or --register to create an endpoint")
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", c.Addr)
	if err != nil {
		return fmt.Errorf("--addr: %w; choose another address", err)
	}
	defer listener.Close()
	address := cmp.Or(c.As, app.LocalURL(listener.Addr())+"/")
	if c.Register {
		if err := c.register(ctx, fmt.Sprint("listen-", listener.Addr().(*net.TCPAddr).Port), address); err != nil {
			return err
		}
	}
	fmt.Fprintf(os.Stderr, "Listening for webhooks at %s\n", address)
	verify := receiver.Middleware(receiver.Verifier{Secrets: c.Secret}, receiver.NewMemoryStore(24*time.Hour))
	return app.ServeHTTP(ctx, listener, reportTurnedAway(verify(http.HandlerFunc(c.receive))))
}

const registered = "recapito listen"

// register makes a poll endpoint if there is no address.
func (c *Listen) register(ctx context.Context, id, address string) error {
	api, err := c.client()
	if err != nil {
		return err
	}
	if len(c.Secret) == 0 {
		c.Secret = []string{webhook.NewSecret()}
	}
	kind := wire.KindHTTP
	if address == "" {
		kind = wire.KindPoll
	}
	pointHere := func(in *wire.EndpointInput) error {
		if *in.Description != registered && address == "" { // its own receiver would be locked out by the new secret
			return fmt.Errorf("--register: the endpoint %s was not made by this command, so its secret is left alone; leave --register out", id)
		}
		in.Kind, in.URL, in.Secret, in.IsActive = kind, address, c.Secret[0], new(true)
		return nil
	}
	_, err = api.EditEndpoint(ctx, id, pointHere)
	if refusal, ok := errors.AsType[*wire.Error](err); ok && refusal.StatusCode == http.StatusNotFound {
		_, err = api.CreateEndpoint(ctx, wire.EndpointInput{
			ID: id, Secret: c.Secret[0], Kind: kind, URL: address, Description: new(registered), IsActive: new(true),
		})
	}
	if err == nil {
		fmt.Fprintln(os.Stderr, "Registered as the endpoint", id)
		_, err = api.TestEndpoint(ctx, id)
	}
	return err
}

type received struct {
	ID       string          `json:"id"`
	Type     string          `json:"type"`
	Profile  string          `json:"profile"`
	Verified bool            `json:"verified"`
	Status   int             `json:"status"`
	Body     json.RawMessage `json:"body"`
}

func receivedFrom(hook receiver.Webhook, header http.Header) received {
	return received{ID: hook.ID, Type: cmp.Or(hook.Type, header.Get("X-MailingCore-Event")), Profile: hook.Profile, Verified: true, Body: hook.Body}
}

func (c *Listen) receive(w http.ResponseWriter, r *http.Request) {
	hook, _ := receiver.FromContext(r.Context())
	got := receivedFrom(hook, r.Header)
	got.Status = c.nextStatus()
	if c.print(got); !c.stall(r.Context()) {
		got.Status = http.StatusGatewayTimeout // the sender gave up, so its retry is no duplicate
	}
	w.WriteHeader(got.Status)
}

func (c *Listen) nextStatus() int {
	if c.handled.Add(1) <= c.FailFirst || c.Fail {
		return c.Status
	}
	return http.StatusOK
}

// stall reports false if ctx ended first.
func (c *Listen) stall(ctx context.Context) bool { return c.Stall <= 0 || loop.Sleep(ctx, c.Stall) }

func (c *Listen) print(got received) {
	if c.JSON {
		_ = printJSON(got) // fails only for a signed body that is not JSON, which Recapito never sends
		return
	}
	trust := "verified"
	if !got.Verified {
		trust = "unchecked"
	}
	fmt.Printf("%s  %s  %s  %s  -> %d\n  %s\n", time.Now().Format(time.TimeOnly), trust, Printable(cmp.Or(got.Type, "-")), Printable(got.ID), got.Status, Printable(string(got.Body)))
}

func printNotHandled(reason string) {
	fmt.Fprintf(os.Stderr, "%s  not handled: %s\n", time.Now().Format(time.TimeOnly), Printable(reason))
}

// reportTurnedAway prints the middleware's own answers. They are the only ones with a body.
func reportTurnedAway(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { next.ServeHTTP(echoingWriter{w}, r) })
}

type echoingWriter struct{ http.ResponseWriter }

func (w echoingWriter) Write(body []byte) (int, error) {
	printNotHandled(string(bytes.TrimSpace(body)))
	return w.ResponseWriter.Write(body)
}
