package gateway_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/stoker-cluster/stoker/events"
	"github.com/stoker-cluster/stoker/internal/auth/issuer"
	"github.com/stoker-cluster/stoker/services/gateway"
	"github.com/stoker-cluster/stoker/services/master"
)

// These tests play Spark's part, to reach what real Spark is too slow for. Those of e2e/spark use it.

func withConnect(c *gateway.Config) { c.Connect = &gateway.Connect{Address: "127.0.0.1:0"} }

// A connectServer is what the test's worker runs for a launch. It answers each request with its own ID and the
// request's session, fails the session "fail", and never answers "hang".
type connectServer struct {
	events.LaunchDriver
	*grpc.Server
	// methods has that of each call but the gateway's probes.
	methods chan string
}

// launchConnect plays the next launch. If its port is taken, it fails as Spark would, and plays the next.
func (c *cluster) launchConnect() *connectServer {
	s := &connectServer{LaunchDriver: receive(c.T, c.drivers), methods: make(chan string, 100)}
	l, err := net.Listen("tcp", "127.0.0.1:"+s.Description.Settings["spark.connect.grpc.binding.port"])
	if err != nil {
		c.failDriver(s.DriverRef, "java.net.BindException")
		return c.launchConnect()
	}
	s.Server = grpc.NewServer(grpc.UnknownServiceHandler(s.answer), grpc.MaxRecvMsgSize(1<<30))
	go func() { _ = s.Serve(l) }()
	c.Cleanup(s.Stop)
	call(c, c.connect(events.Gateway("spark")), events.RegisterApplication{
		Protocol: events.Protocol, Key: s.Submission, Submission: s.Submission, Attempt: s.Attempt,
		Description: events.ApplicationDescription{
			Name: "Spark Connect", Command: events.Command{Runtime: "spark", Program: "Executor"}, Executor: s.Description.Executor,
			MaxCores: 1, Origin: events.Origin{Address: "127.0.0.1:1"},
		},
	})
	return s
}

func (c *cluster) failDriver(d events.DriverRef, stderr string) {
	call(c, c.worker, events.DriverStateChanged{DriverRef: d, State: events.DriverFailed, Exit: &events.Exit{Code: 1, Stderr: stderr}})
}

func (s *connectServer) secret() string {
	return s.Description.Command.Env["SPARK_CONNECT_AUTHENTICATE_TOKEN"]
}

func (s *connectServer) answer(_ any, stream grpc.ServerStream) error {
	headers, _ := metadata.FromIncomingContext(stream.Context())
	if strings.Join(headers["authorization"], ",") != "Bearer "+s.secret() {
		return status.Error(codes.Unauthenticated, "wrong token")
	}
	if method, _ := grpc.Method(stream.Context()); !strings.HasSuffix(method, "/ReleaseSession") {
		s.methods <- method[strings.LastIndexByte(method, '/')+1:]
	}
	for {
		var session wrapperspb.StringValue
		if err := stream.RecvMsg(&session); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if session.Value == "fail" {
			failure, _ := status.New(codes.Internal, "no such table").WithDetails(&errdetails.ErrorInfo{Reason: "AnalysisException"})
			return failure.Err()
		}
		if session.Value == "hang" {
			<-stream.Context().Done()
		}
		if err := stream.SendMsg(wrapperspb.String(s.Submission + " " + session.Value)); err != nil {
			return err
		}
	}
}

// A connectCaller has the parameters of one URL.
type connectCaller struct {
	*cluster
	conn    *grpc.ClientConn
	claimed string
	headers []string
}

func (c *cluster) caller(at gateway.Addresses, config *tls.Config, headers ...string) connectCaller {
	transport := insecure.NewCredentials()
	if config != nil {
		transport = credentials.NewTLS(config)
	}
	conn, err := grpc.NewClient(at.Connect, grpc.WithTransportCredentials(transport), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(1<<30)))
	c.check(err)
	c.Cleanup(func() { _ = conn.Close() })
	return connectCaller{cluster: c, conn: conn, headers: headers}
}

func (c *cluster) as(user string, at gateway.Addresses, headers ...string) connectCaller {
	return c.caller(at, nil, append(headers, "authorization", "Bearer "+c.token(user, time.Hour))...)
}

// call sends a request for each session, and returns the answers, a line each.
func (c connectCaller) call(method string, sessions ...string) (answers string, _ error) {
	ctx, cancel := context.WithTimeout(metadata.AppendToOutgoingContext(c.Context(), c.headers...), timeout)
	defer cancel()
	stream, err := c.conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/spark.connect.SparkConnectService/"+method)
	if err != nil {
		return "", err
	}
	go func() {
		user := protowire.AppendString(protowire.AppendTag(nil, 1, protowire.BytesType), c.claimed)
		for _, session := range sessions {
			request := wrapperspb.String(session)
			request.ProtoReflect().SetUnknown(protowire.AppendBytes(protowire.AppendTag(nil, 2, protowire.BytesType), user))
			_ = stream.SendMsg(request)
		}
		_ = stream.CloseSend()
	}()
	for {
		var answer wrapperspb.StringValue
		if err := stream.RecvMsg(&answer); errors.Is(err, io.EOF) {
			return answers, nil
		} else if err != nil {
			return answers, err
		}
		answers += answer.Value + "\n"
	}
}

// server returns the ID of the one that answers.
func (c connectCaller) server() string {
	c.Helper()
	answer, err := c.call("Config", "")
	if err != nil {
		c.Error(err)
	}
	return strings.TrimSpace(answer)
}

// start makes a first call, and plays the server that it leads to.
func (c connectCaller) start() *connectServer {
	c.Helper()
	answered := make(chan string, 1)
	go func() { answered <- c.server() }()
	s := c.launchConnect()
	equal(c.T, "the server that answers", receive(c.T, answered), s.Submission)
	return s
}

func (c connectCaller) fails(method string, code codes.Code, text string) {
	c.Helper()
	if _, err := c.call(method, ""); status.Code(err) != code || !strings.Contains(err.Error(), text) {
		c.Errorf("%s gives %v, want %s with %q", method, err, code, text)
	}
}

func TestConnectGivesEachUserAServerOfTheirOwn(t *testing.T) {
	t.Parallel()
	c := closedCluster(t, func(m *master.Config) { m.Isolate, m.AcceptUnenforced = true, events.IsolationParts() })
	at, _ := c.gateway(withConnect)
	ann := c.as("ann", at)
	anns, bobs := ann.start(), c.as("bob", at).start()
	large := c.as("ann", at, "executor_memory", "2g", "release", "4.0").start()
	equal(t, "owners", []string{anns.Owner, bobs.Owner, large.Owner}, []string{"ann", "bob", "ann"})
	equal(t, "the usual Spark", anns.Description.Command.Runtime, "spark-4.1")
	equal(t, "the chosen Spark", large.Description.Command.Runtime, "spark-4.0")
	equal(t, "the chosen memory", large.Description.Executor.MemoryMiB, 2048)
	holdsNoToken(c, anns.LaunchDriver, strings.TrimPrefix(ann.headers[1], "Bearer "))

	for _, claimed := range []string{"ann", "bob"} {
		anonymous := c.caller(at, nil)
		anonymous.claimed = claimed
		s := anonymous.start()
		equal(t, "who claims a name", []string{s.Owner, s.Description.User}, []string{events.GatewayUser, claimed})
	}
	ann.claimed = "bob"
	equal(t, "the server of ann, who claims to be bob", ann.server(), anns.Submission)
	shown := call(c, c.connect(events.Admin("root")), events.RequestDriverStatus{ID: anns.Submission, Aliased: true})
	if text := fmt.Sprint(*shown.Driver); strings.Contains(text, anns.secret()) {
		t.Errorf("the server's secret is in %s", text)
	}
}

func TestConnectPassesStreamsAndErrorsOn(t *testing.T) {
	t.Parallel()
	c := closedCluster(t)
	at, _ := c.gateway(withConnect)
	ann := c.as("ann", at)
	id, large := ann.start().Submission, strings.Repeat("x", 9<<20)
	answers, err := ann.call("AddArtifacts", "1", large, "3", "fail", "5")
	if answers != id+" 1\n"+id+" "+large+"\n"+id+" 3\n" {
		t.Errorf("the answers are %.100q, in %d bytes", answers, len(answers))
	}
	failure := status.Convert(err)
	if failure.Code() != codes.Internal || len(failure.Details()) != 1 || failure.Details()[0].(*errdetails.ErrorInfo).Reason != "AnalysisException" {
		t.Errorf("the error is %v, with %v", err, failure.Details())
	}
}

func TestConnectCallsThatRaceAtTwoGatewaysShareAServer(t *testing.T) {
	t.Parallel()
	c := closedCluster(t)
	first, stop := c.gateway(withConnect)
	second, _ := c.gateway(withConnect)
	var calls sync.WaitGroup
	servers := make([]string, 20)
	for i := range servers {
		ann := c.as("ann", []gateway.Addresses{first, second}[i%2])
		calls.Go(func() { servers[i] = ann.server() })
	}
	s := c.launchConnect()
	calls.Wait()
	for _, id := range servers {
		equal(t, "the server", id, s.Submission)
	}
	stop()
	third, _ := c.gateway(withConnect)
	answer, err := c.as("ann", third).call("ReattachExecute", "session")
	c.check(err)
	equal(t, "the answer at a new gateway", answer, s.Submission+" session\n")
	equal(t, "further launches", len(c.drivers), 0)
}

func TestConnectStartsAnotherServerOnlyForNewWork(t *testing.T) {
	t.Parallel()
	c := closedCluster(t)
	at, _ := c.gateway(withConnect)
	ann := c.as("ann", at)
	s := ann.start()
	s.Stop()
	c.failDriver(s.DriverRef, "java.lang.OutOfMemoryError")
	if _, err := ann.call("Interrupt", ""); status.Code(err) != codes.Unavailable && status.Code(err) != codes.FailedPrecondition {
		t.Errorf("a call to a server that has died gives %v", err)
	}
	ann.fails("ReattachExecute", codes.FailedPrecondition, "has stopped")
	_, err := ann.call("ReleaseSession", "")
	c.check(err)
	equal(t, "launches", len(c.drivers), 0)

	var failing sync.WaitGroup
	failing.Go(func() { ann.fails("Config", codes.FailedPrecondition, "ClassNotFoundException") })
	c.failDriver(receive(t, c.drivers).DriverRef, "java.net.BindException: Address already in use")
	c.failDriver(receive(t, c.drivers).DriverRef, "java.lang.ClassNotFoundException")
	failing.Wait()
	ann.start()
}

func TestConnectTellsACallerWhatIsWrong(t *testing.T) {
	t.Parallel()
	c := closedCluster(t)
	at, _ := c.gateway(withConnect, trustNobody)
	c.caller(at, nil).fails("Config", codes.Unauthenticated, "not on a trusted network")
	c.caller(at, nil, "authorization", "Bearer nonsense").fails("Config", codes.Unauthenticated, "The token is refused")
	c.as("ann", at, "queu", "etl").fails("Config", codes.InvalidArgument, `"queu" is unknown`)
	c.as("ann", at, "release", "3.5").fails("Config", codes.FailedPrecondition, "Spark 4 or later")
	c.as("ann", at, "release", "4.7").fails("Config", codes.FailedPrecondition, "needs spark-4.7")
	c.as("ann", at, "python", strings.Repeat("0", 64)+"-9").fails("Config", codes.FailedPrecondition, "run stoker connect url again")
	c.as("ann", at, "driver_memory", "1t", "wait", "0s").fails("Config", codes.ResourceExhausted, "the largest worker has 32 GiB")
	call(c, c.connect(events.Admin("root")), events.SetQueues{Set: []events.Queue{{Name: "etl", Users: []string{"bob"}}}})
	c.as("ann", at, "queue", "etl").fails("Config", codes.PermissionDenied, "etl")
	equal(t, "launches", len(c.drivers), 0)

	starved := c.as("bob", at, "executor_memory", "1t", "wait", "0s")
	starved.start()
	if _, err := starved.call("ExecutePlan", "hang"); status.Code(err) != codes.ResourceExhausted || !strings.Contains(err.Error(), "an executor; the largest worker") {
		t.Errorf("a query for which no executor fits gives %v", err)
	}
}

func TestConnectHandsAWarmSpareToOneUser(t *testing.T) {
	t.Parallel()
	c := closedCluster(t)
	spares := func(c *gateway.Config) { c.Connect.Spares = 1 }
	at, _ := c.gateway(withConnect, spares)
	c.gateway(withConnect, spares)
	spare := c.launchConnect()
	equal(t, "the spare's first call", receive(t, spare.methods), "ExecutePlan")
	equal(t, "ann's server", c.as("ann", at).server(), spare.Submission)
	taken := call(c, c.user, events.RequestDriverStatus{ID: spare.Submission})
	equal(t, "its owners", []string{taken.Driver.User, taken.Apps[0].User}, []string{"ann", "ann"})

	next := c.launchConnect()
	if !next.Description.Service.Spare {
		t.Errorf("no spare follows: %+v", next.Description)
	}
	equal(t, "bob's server", c.as("bob", at).server(), next.Submission)
}

func TestConnectStartsNoSpareBeforeItsReleaseIsKnown(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	call(c, c.worker, events.UnregisterWorker{Session: "s"})
	c.gateway(withConnect, func(c *gateway.Config) { c.Connect.Spares = 1 })
	time.Sleep(time.Second) // in which it finds no worker
	call(c, c.worker, events.RegisterWorker{Protocol: events.Protocol, Session: "t", Offer: events.Offer{
		Host: "127.0.0.1", Runtimes: []string{"spark", "spark-4.1"}, Capacity: events.Grant{Cores: 16, MemoryMiB: 32 << 10},
	}})
	equal(t, "the spare's runtime", receive(t, c.drivers).Description.Command.Runtime, "spark-4.1")
}

func TestConnectKeepsSparesOfWhatUsersGetNow(t *testing.T) {
	t.Parallel()
	c := closedCluster(t)
	spares := func(c *gateway.Config) { c.Connect.Spares = 1 }
	_, stop := c.gateway(withConnect, spares)
	c.launchConnect()
	stop()

	at, _ := c.gateway(withConnect, spares, func(c *gateway.Config) {
		c.Connect.Settings = map[string]string{"spark.sql.ansi.enabled": "false"}
	})
	equal(t, "the new setting in the next spare", c.launchConnect().Description.Settings["spark.sql.ansi.enabled"], "false")

	c.addWorker("worker-2", []string{"spark", "spark-4.9"})
	newer := c.launchConnect()
	equal(t, "the runtime of the next spare", newer.Description.Command.Runtime, "spark-4.9")
	equal(t, "ann's server", c.as("ann", at).server(), newer.Submission)
}

func TestConnectSpeaksTLS(t *testing.T) {
	t.Parallel()
	c := closedCluster(t)
	config := c.issuedTLS()
	at, _ := c.gateway(withConnect, func(c *gateway.Config) { c.TLS, c.Plain = config, gateway.PlainNone })
	c.caller(at, config).start()
	c.caller(at, nil).fails("Config", codes.PermissionDenied, "speaks TLS")

	for want, connect := range map[string]gateway.Connect{
		"give --tls":           {Address: "0.0.0.0:0"},
		"--connect-idle":       {Address: "127.0.0.1:0", IdleTimeout: time.Second},
		"the gateway's to set": {Address: "127.0.0.1:0", Settings: map[string]string{"spark.connect.grpc.binding.port": "1"}},
		"local:PATH":           {Address: "127.0.0.1:0", Settings: map[string]string{"spark.jars": "/gateway/only.jar"}},
	} {
		err := gateway.Run(t.Context(), gateway.Config{Bus: c.access(issuer.Gateway()), RPC: "127.0.0.1:0", REST: gateway.Off, Connect: &connect})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gives %v, want %q", connect, err, want)
		}
	}
}
