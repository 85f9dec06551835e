package gateway_test

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/stoker-cluster/stoker/events"
	"github.com/stoker-cluster/stoker/internal/auth/issuer"
	"github.com/stoker-cluster/stoker/internal/bus"
	"github.com/stoker-cluster/stoker/internal/bus/busserver"
	"github.com/stoker-cluster/stoker/internal/inspect/client"
	"github.com/stoker-cluster/stoker/internal/testing/bustest"
	"github.com/stoker-cluster/stoker/services/gateway"
	"github.com/stoker-cluster/stoker/services/master"
)

// timeout is how long a test waits for anything. It allows for a JVM on a busy machine.
const timeout = 2 * time.Minute

// A cluster is a real bus and master, with a worker that the test plays itself.
type cluster struct {
	*testing.T
	url    string
	key    *issuer.Key // nil for an open bus
	user   *bus.Conn
	worker *bus.Conn

	executors chan events.LaunchExecutor
	drivers   chan events.LaunchDriver
	kills     chan events.Message // KillExecutor and KillDriver
}

var allRuntimes = []string{"spark", "spark-3.5", "spark-4.0", "spark-4.1"}

func newCluster(t *testing.T, runtimes ...string) *cluster {
	return startCluster(t, master.Config{Bus: bustest.Start(t), Sole: true}, nil, runtimes)
}

// closedCluster is a cluster whose bus requires credentials.
func closedCluster(t *testing.T, options ...func(*master.Config)) *cluster {
	file := issuer.File(t.TempDir())
	key, err := issuer.Ensure(file)
	if err != nil {
		t.Fatal(err)
	}
	server, err := busserver.Start(busserver.Config{Key: key, Dir: t.TempDir(), Listen: "127.0.0.1:0"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Stop)
	config := master.Config{Bus: server.URL(), Sole: true, KeyFile: file}
	for _, option := range options {
		option(&config)
	}
	return startCluster(t, config, key, allRuntimes)
}

// access returns the bus's URL for a party.
func (c *cluster) access(p events.Party) string {
	if c.key == nil {
		return c.url
	}
	url, err := c.key.Access(c.url, p)
	c.check(err)
	return url
}

func (c *cluster) connect(p events.Party) *bus.Conn { return bustest.Connect(c.T, c.access(p), p) }

func startCluster(t *testing.T, config master.Config, key *issuer.Key, runtimes []string) *cluster {
	c := &cluster{
		T: t, url: config.Bus, key: key,
		executors: make(chan events.LaunchExecutor, 100), drivers: make(chan events.LaunchDriver, 100), kills: make(chan events.Message, 100),
	}
	c.user = c.connect(events.User("tester"))
	c.background(func(ctx context.Context) error { return master.Run(ctx, config) })
	c.worker = c.addWorker("worker-1", runtimes)
	return c
}

// addWorker registers one whose orders the test gets.
func (c *cluster) addWorker(id string, runtimes []string) *bus.Conn {
	worker := c.connect(events.Worker(id))
	_, err := worker.Listen(worker.Self(), events.RoleMaster, func(_ context.Context, d *bus.Delivery) {
		switch m := d.Data.(type) {
		case events.LaunchExecutor:
			c.executors <- m
		case events.LaunchDriver:
			c.drivers <- m
		case events.KillExecutor, events.KillDriver:
			c.kills <- m
		}
	})
	c.check(err)
	call(c, worker, events.RegisterWorker{Protocol: events.Protocol, Session: "s", Offer: events.Offer{
		Host: "127.0.0.1", Runtimes: append([]string{events.RuntimeNative}, runtimes...),
		Capacity: events.Grant{Cores: 16, MemoryMiB: 32 << 10, Resources: map[string][]string{"gpu": {"0", "1"}}},
	}})
	c.background(func(ctx context.Context) error {
		for ctx.Err() == nil {
			_, _ = bus.CallOnce(ctx, worker, events.Master(), events.Heartbeat{Session: "s"})
			select {
			case <-time.After(5 * time.Second):
			case <-ctx.Done():
			}
		}
		return nil
	})
	return worker
}

func (c *cluster) check(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

// background runs a service until the test ends or stop is called.
func (c *cluster) background(run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := run(ctx); err != nil {
			c.Error(err)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	c.Cleanup(stop)
	return stop
}

func (c *cluster) gateway(edits ...func(*gateway.Config)) (at gateway.Addresses, stop func()) {
	ready := make(chan gateway.Addresses, 1)
	stop = c.background(func(ctx context.Context) error {
		config := gateway.Config{
			Bus: c.access(issuer.Gateway()), RPC: "127.0.0.1:0", REST: "127.0.0.1:0",
			Log: slog.New(slog.NewTextHandler(c.Output(), nil)), Ready: func(a gateway.Addresses) { ready <- a },
		}
		for _, edit := range edits {
			edit(&config)
		}
		return gateway.Run(ctx, config)
	})
	return receive(c.T, ready), stop
}

func call[R events.Message](c *cluster, from *bus.Conn, request events.Request[R]) R {
	c.Helper()
	ctx, cancel := context.WithTimeout(c.Context(), timeout)
	defer cancel()
	reply, err := bus.Call(ctx, from, events.Master(), request)
	c.check(err)
	return reply
}

func receive[T any](t *testing.T, from <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-from:
	case <-time.After(timeout):
		t.Fatalf("no %T came", v)
	}
	return v
}

// await returns the master's state once it meets a condition.
func (c *cluster) await(what string, met func(events.MasterStateResponse) bool) events.MasterStateResponse {
	c.Helper()
	ctx, cancel := context.WithTimeout(c.Context(), timeout)
	defer cancel()
	for {
		state, err := client.State(ctx, c.user)
		if err != nil {
			c.Fatalf("waiting for %s: %v", what, err)
		}
		if met(state) {
			return state
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// awaitEnd returns the only application once it has ended.
func (c *cluster) awaitEnd() events.AppInfo {
	c.Helper()
	state := c.await("the application's end", func(s events.MasterStateResponse) bool { return len(s.Apps) > 0 && s.Apps[0].State.Ended() })
	if len(state.Apps) != 1 {
		c.Fatalf("there are %d applications", len(state.Apps))
	}
	return state.Apps[0]
}

func (c *cluster) awaitRefusal() string {
	c.Helper()
	return c.await("a refusal", func(s events.MasterStateResponse) bool { return len(s.Refusals) > 0 }).Refusals[0].Reason
}
