package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/recapito-dev/recapito/api"
	"github.com/recapito-dev/recapito/handlers"
	"github.com/recapito-dev/recapito/internal/console"
	"github.com/recapito-dev/recapito/internal/coordinator"
	"github.com/recapito-dev/recapito/internal/egress"
	"github.com/recapito-dev/recapito/internal/maintenance"
	"github.com/recapito-dev/recapito/internal/protocol"
	"github.com/recapito-dev/recapito/internal/service"
	"github.com/recapito-dev/recapito/internal/store"
	"github.com/recapito-dev/recapito/internal/telemetry"
	"github.com/recapito-dev/recapito/internal/webhook"
	"github.com/recapito-dev/recapito/queue"
)

const requestGrace = 8 * time.Second

// process is one running role.
type process struct {
	Config
	role        Role
	guard       egress.Guard
	proxy       *egress.Proxy
	defaults    webhook.Defaults
	portal      console.Portal
	db          *store.Store
	queue       *queue.Queue
	coordinator *coordinator.Coordinator
	// generatedKey says that the admin key is the data folder's.
	generatedKey bool
}

// Run runs a role until ctx ends. It then stops in this order:
//  1. leading, new requests and new tasks, all at once;
//  2. requests and attempts in flight finish, or are abandoned after 8 s;
//  3. the worker gives up its claims;
//  4. the last notification goes to the next leader, and the last counts to the database;
//  5. Redis and the database are closed.
func Run(ctx context.Context, role Role, config Config, stdout, stderr io.Writer) error {
	if err := config.settle(); err != nil {
		return err
	}
	p := &process{Config: config, role: role}
	logger, logErr := p.logger(stderr)
	guard, guardErr := config.guard()
	proxy, proxyErr := config.proxy()
	defaults, defaultsErr := config.endpointDefaults()
	portal, portalErr := config.portal(role)
	dial, dialErr := p.redisDialer()
	if err := errors.Join(p.check(role), logErr, guardErr, proxyErr, defaultsErr, portalErr, dialErr); err != nil {
		return err
	}
	slog.SetDefault(logger)
	log.SetOutput(io.Discard) // net/http would print what a receiver says unasked, which may repeat a credential
	p.guard, p.proxy, p.defaults, p.portal = guard, proxy, defaults, portal
	flushTraces, err := telemetry.StartTracing(ctx)
	if err != nil {
		return err
	}
	defer flushTraces()

	db, closeDatabase, err := p.open(ctx, true)
	if err != nil {
		return err
	}
	defer closeDatabase()
	p.db = db
	if err := p.shareSettings(ctx); err != nil {
		return err
	}
	defer inBackground(ctx, p.saveCounters)()
	if p.generatedKey = p.AdminKey == "" && p.embedded(); p.generatedKey {
		if p.AdminKey, err = p.keptKey(AdminKeyFile, newAdminKey); err != nil {
			return err
		}
	}

	closeQueue, err := p.openQueue(ctx, dial)
	if err != nil {
		return err
	}
	defer closeQueue()
	p.coordinator = coordinator.New(db.RunQueue, p.queue)
	defer inBackground(ctx, p.coordinator.SendNotifications)()
	return p.run(ctx, stdout)
}

// shareSettings stores those that the leader needs, since a worker that was given none may lead.
func (p *process) shareSettings(ctx context.Context) error {
	if err := p.db.Jobs.SaveRetention(ctx, p.retention()); err != nil || !p.role.API {
		return err
	}
	return p.db.Jobs.SaveNoticeSettings(ctx, p.notices())
}

// inBackground runs work past the end of ctx, until the function that it returns is called.
func inBackground(ctx context.Context, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	return func() { cancel(); running.Wait() }
}

// redisDialer returns nil for the embedded Redis.
func (p *process) redisDialer() (dial queue.Dialer, err error) {
	if p.RedisURL != "" {
		if dial, err = queue.ParseURL(p.RedisURL); err != nil {
			return nil, fmt.Errorf("RECAPITO_REDIS_URL: %w", err)
		}
	}
	return dial, nil
}

func (p *process) openQueue(ctx context.Context, dial queue.Dialer) (closeAll func(), err error) {
	if dial != nil {
		p.queue = queue.New(dial, p.db.Deployment)
		if err := p.queue.Check(ctx); err != nil {
			p.queue.Close()
			return nil, fmt.Errorf("RECAPITO_REDIS_URL: %w", err)
		}
		return p.queue.Close, nil
	}
	embedded, err := queue.StartEmbedded()
	if err != nil {
		return nil, err
	}
	p.queue = embedded.Queue(p.db.Deployment)
	stopClock := inBackground(ctx, embedded.Run)
	closeAll = func() { p.queue.Close(); stopClock(); embedded.Close() }
	if err := p.queue.Register(ctx); err != nil {
		closeAll()
		return nil, err
	}
	return closeAll, nil
}

func (p *process) run(ctx context.Context, stdout io.Writer) error {
	var listener net.Listener
	if address := p.address(p.role); address != "" {
		var err error
		if listener, err = new(net.ListenConfig).Listen(ctx, "tcp", address); err != nil {
			return fmt.Errorf("RECAPITO_LISTEN: %w; choose another address", err)
		}
		defer listener.Close()
	}
	parts, ctx := errgroup.WithContext(ctx)
	if p.role.Worker {
		concurrency, idle := p.fitToOpenFiles()
		sender := egress.NewSender(p.guard, p.proxy, idle)
		defer sender.Close()
		handler := handlers.New(protocol.Worker{ID: webhook.NewID(), Concurrency: concurrency}, p.db.RunQueue, sender, p.coordinator.Notify)
		if err := handler.Join(ctx); err != nil {
			return err
		}
		parts.Go(func() error { handler.Run(ctx); return nil })
		parts.Go(func() error { return p.queue.Work(ctx, concurrency, handler) })
	}
	parts.Go(func() error { p.coordinator.Run(ctx, p.leadersHelpers); return nil })
	base := ""
	if listener != nil {
		base = LocalURL(listener.Addr())
		parts.Go(func() error { return p.serve(ctx, listener, base) })
	}
	p.announce(stdout, base)
	return parts.Wait()
}

func (p *process) leadersHelpers(leader webhook.ID) (coordinator.Maintenance, coordinator.Mirror) {
	settings := maintenance.Settings{Retention: p.retention(), Notices: p.notices(), DisableAfter: p.DisableAfter}
	return maintenance.New(p.db.AsLeader(leader), p.coordinator.Notify, settings), queue.NewMirror(p.queue, p.db.RunQueue)
}

func (p *process) serve(ctx context.Context, listener net.Listener, base string) error {
	handler := api.NewForWorker(p.db, p.queue, p.coordinator.Stall)
	if p.role.API {
		settings := service.Settings{
			AdminKey: p.AdminKey, PublicURL: strings.TrimRight(cmp.Or(p.PublicURL, base), "/"),
			CheckURL: p.guard.CheckURL, Retention: p.retention(), EndpointDefaults: p.defaults,
		}
		svc := service.New(p.db, p.coordinator, settings)
		go svc.WakePolls(ctx, p.queue.ListenForPollers)
		if _, err := svc.Catalogue(ctx); err != nil { // before the first publish is checked against it
			return err
		}
		go svc.FollowCatalogue(ctx)
		server := api.New(svc, p.db, p.queue, p.portal)
		defer server.Close()
		handler = server
	}
	return ServeHTTP(ctx, listener, handler)
}

// ServeHTTP serves until ctx ends, and then lets requests in flight finish.
func ServeHTTP(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := api.NewHTTPServer(handler)
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestGrace)
	defer cancel()
	if server.Shutdown(ctx) != nil {
		return server.Close()
	}
	return nil
}
