package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/stoker-cluster/stoker/internal/process/port"
	"github.com/stoker-cluster/stoker/services/gateway/internal/standalone"
	"github.com/stoker-cluster/stoker/services/gateway/internal/standalone/rpc"
)

const (
	// maxConnections bounds the connections to a port that are not HTTP. A driver holds one.
	maxConnections = 10_000
	// clientTimeout bounds the wait for a connection's first byte, and for an HTTP request or its reader.
	clientTimeout = 30 * time.Second
)

// httpKeepAlive outlasts an outage of 15 minutes. A client that awaits an answer sends nothing, so it would not learn
// that its connection was dropped meanwhile: spark-submit would wait 10 minutes for an upload, and others for ever.
var httpKeepAlive = net.KeepAliveConfig{Enable: true, Idle: time.Minute, Interval: time.Minute, Count: 14}

// ports holds the listeners. One that is off is nil.
type ports struct{ rpc, rest, yarn, connect net.Listener }

func listen(ctx context.Context, c Config) (p ports, err error) {
	open := func(purpose, address string, config net.ListenConfig) (l net.Listener) {
		if err != nil || (address == Off && p.rpc != nil) {
			return nil
		}
		l, err = port.Listen(ctx, config, address, c.Log)
		if err != nil {
			err = fmt.Errorf("the gateway cannot open its %s port: %w; stop what holds the port, or choose another HOST:PORT", purpose, err)
		}
		return l
	}
	probing := net.ListenConfig{KeepAliveConfig: standalone.KeepAlive}
	p.rpc = open("spark://", cmp.Or(c.RPC, "127.0.0.1:7077"), probing)
	p.rest = open("REST", cmp.Or(c.REST, "127.0.0.1:6066"), net.ListenConfig{KeepAliveConfig: httpKeepAlive})
	p.yarn = open("YARN", cmp.Or(c.YARN, Off), probing)
	p.connect = open("Spark Connect", c.Connect.address(), net.ListenConfig{KeepAlive: -1}) // gRPC's pings are more patient
	if err != nil {
		p.close()
	}
	return p, err
}

func (p ports) close() {
	for _, l := range []net.Listener{p.rpc, p.rest, p.yarn, p.connect} {
		if l != nil {
			_ = l.Close()
		}
	}
}

func address(l net.Listener) string {
	if l == nil {
		return ""
	}
	return l.Addr().String()
}

func portOf(l net.Listener) int {
	if l == nil {
		return 0
	}
	return l.Addr().(*net.TCPAddr).Port
}

func (p ports) advertised(host string) (a rpc.Address, err error) {
	ip, number, err := net.SplitHostPort(address(p.rpc))
	if err == nil && host == "" && net.ParseIP(ip).IsUnspecified() {
		host, err = os.Hostname()
	}
	if err != nil {
		return a, err
	}
	return rpc.ParseAddress(net.JoinHostPort(cmp.Or(host, ip), number))
}

// serve starts to accept connections on every port, until stop is called.
func (g *gateway) serve(routes http.Handler) (stop func()) {
	web := &http.Server{
		Handler: routes, ReadTimeout: clientTimeout, WriteTimeout: clientTimeout,
		ErrorLog:    slog.NewLogLogger(g.log.Handler(), slog.LevelDebug),
		BaseContext: func(net.Listener) context.Context { return g.ctx },
	}
	sniffed := &handedListener{Listener: g.ports.rpc, conns: make(chan net.Conn), done: g.ctx.Done()}
	if g.plain != PlainAll {
		port.RequireTLS(web, g.plainRoutes(routes))
	}
	// Serve returns only once the gateway stops.
	g.tasks.Go(func() { _ = web.Serve(sniffed) })
	if g.ports.rest != nil {
		g.tasks.Go(func() { _ = web.Serve(port.WithTLS(g.ports.rest, g.tls)) })
	}
	g.tasks.Go(func() { g.accept(sniffed, g.serveSpark) })
	if g.connect != nil {
		g.tasks.Go(func() { g.connect.Serve(g.ctx, g.ports.connect) })
	}
	return func() {
		_ = web.Close()
		g.ports.close()
	}
}

func (g *gateway) serveSpark(conn *port.Conn) { g.standalone.Serve(conn, conn.Encrypted()) }

// accept divides the connections to a port between its HTTP server and serveRPC.
func (g *gateway) accept(web *handedListener, serveRPC func(*port.Conn)) {
	slots := make(chan struct{}, maxConnections)
	for {
		conn, err := web.Listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // out of file descriptors, most likely
			g.log.Warn("cannot accept a connection", "error", err)
			select {
			case <-time.After(time.Second):
			case <-g.ctx.Done():
			}
			continue
		}
		select {
		case slots <- struct{}{}:
			g.tasks.Go(func() {
				defer func() { <-slots }()
				g.sniff(conn, web, serveRPC)
			})
		default:
			g.log.Warn("turned a connection away; run more gateways", "limit", maxConnections)
			_ = conn.Close()
		}
	}
}

// sniff serves either protocol on an RPC port, because spark-submit --status and --kill speak HTTP to whatever port
// --master names, and because YARN then needs only one. Spark's frame starts with the high byte of its length, which
// is 0, Hadoop's RPC with "hrpc", and an HTTP request with a capital. Any may come inside TLS.
func (g *gateway) sniff(raw net.Conn, web *handedListener, serveRPC func(*port.Conn)) {
	conn := port.Sniff(raw, g.tls)
	waiting := context.AfterFunc(g.ctx, func() { _ = conn.Close() })
	_ = conn.SetReadDeadline(time.Now().Add(clientTimeout))
	first, err := conn.First()
	live := waiting()
	switch {
	case !live || err != nil:
		_ = conn.Close()
		if failed, ok := errors.AsType[port.HandshakeError](err); ok && live { // Spark would say only that the connection closed
			g.refusals.Record(raw.RemoteAddr().String(), fmt.Errorf("its TLS handshake, as for spark.ssl.rpc.enabled, failed: %w", failed))
		}
	case 'A' <= first && first <= 'Z':
		if tcp, ok := raw.(*net.TCPConn); ok {
			_ = tcp.SetKeepAliveConfig(httpKeepAlive) // fails only on a connection that has ended
		}
		web.hand(conn)
	default:
		serveRPC(conn)
	}
}

// A handedListener accepts those of another listener's connections that it is handed.
type handedListener struct {
	net.Listener
	conns chan net.Conn
	done  <-chan struct{}
}

func (l *handedListener) hand(conn net.Conn) {
	select {
	case l.conns <- conn:
	case <-l.done:
		_ = conn.Close()
	}
}

func (l *handedListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.done:
		return nil, net.ErrClosed
	}
}
