// Package connect is the gateway's Spark Connect endpoint. It finds out who calls, and passes the call on to that
// user's own Connect server without reading it.
//
// A server is an ordinary submission that is also an [events.Service]: the master knows it by its user and the
// options of the URL, hands out spares, and stops it when no gateway reports calls. Its port and its secret are
// in its memo. So any gateway can serve any call, and sessions outlive the gateway at which they began.
package connect

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/stoker-cluster/stoker/internal/auth/httpauth"
	"github.com/stoker-cluster/stoker/internal/bus"
	"github.com/stoker-cluster/stoker/internal/spark/conf"
	"github.com/stoker-cluster/stoker/services/gateway/internal/admission"
)

const (
	// maxMessage is twice what Spark's clients and server take by default.
	maxMessage = 256 << 20
	// maxHeaders leaves room for a stack trace in a status.
	maxHeaders = 1 << 20
	// maxCalls bounds the open calls of one user at one gateway.
	maxCalls = 1024
	// bufferSize is that of each connection, in each direction. With the default, a large result costs twice the system calls.
	bufferSize = 256 << 10
)

// Config is what an endpoint needs of its gateway.
type Config struct {
	Bus      *bus.Conn
	Log      *slog.Logger
	Gate     *httpauth.Gate
	Refusals *admission.Refusals
	// TLS is nil only on loopback.
	TLS *tls.Config
	// RequireTLS extends to callers on this machine what holds for all others.
	RequireTLS bool
	// MasterURL returns the spark:// URL at which a server is to register.
	MasterURL func() string

	// Settings are the operator's, for every server. A URL's options win over them.
	Settings conf.Map
	// IdleTimeout is how long a server may go without a call.
	IdleTimeout time.Duration
	// Spares is how many servers are kept warm for users who have none.
	Spares int
}

// An Endpoint serves one port.
type Endpoint struct {
	Config
	routes routes
	calls  admission.OpenCalls
}

// New returns an endpoint that does nothing until [Endpoint.Serve].
func New(c Config) *Endpoint {
	return &Endpoint{Config: c, routes: routes{known: map[destination]*route{}}}
}

// Calls counts those that are open.
func (e *Endpoint) Calls() int { return e.calls.Total() }

// Serve returns once ctx has ended. Open calls are then cut off, and their clients reattach wherever they can.
func (e *Endpoint) Serve(ctx context.Context, l net.Listener) {
	server := grpc.NewServer(
		grpc.UnknownServiceHandler(func(_ any, call grpc.ServerStream) error { return e.serve(call) }),
		grpc.ForceServerCodecV2(passThrough{}), grpc.Creds(optionalTLS{config: e.TLS}),
		grpc.MaxRecvMsgSize(maxMessage), grpc.MaxHeaderListSize(maxHeaders), grpc.MaxConcurrentStreams(maxCalls),
		grpc.ReadBufferSize(bufferSize), grpc.WriteBufferSize(bufferSize), grpc.WaitForHandlers(true),
		// A laptop that is closed during a call would otherwise keep its server for hours. But a stock client sends
		// no pings, and so waits for ever on a connection that was dropped while the network was down.
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute, Timeout: 15 * time.Minute}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
	)
	var tasks sync.WaitGroup
	tasks.Go(func() { _ = server.Serve(l) }) // which returns only once the gateway stops
	tasks.Go(func() { e.reportUse(ctx) })
	if e.Spares > 0 {
		tasks.Go(func() { e.keepSpares(ctx) })
	}
	<-ctx.Done()
	server.Stop()
	tasks.Wait()
	e.routes.close()
}

// sleep reports whether ctx still lives.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
