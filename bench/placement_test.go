//go:build bench

package bench

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/stoker-cluster/stoker/events"
	"github.com/stoker-cluster/stoker/internal/auth/credential"
	"github.com/stoker-cluster/stoker/internal/bus"
	"github.com/stoker-cluster/stoker/internal/testing/fakeworkers"
)

const applications, executorsEach = 5000, 4

// The clock runs from the first registration until every executor has reported that it runs, and the
// audit stream has every decision. Spark's Master hears no such reports.
func BenchmarkPlacement(b *testing.B) {
	l := newLab(b)
	jar := l.jar("Placement")
	race([]figure{{name: "Applications placed a second, 1,000 workers", rate: true, targets: times(20)}},
		contender{"Stoker", func() []float64 { return l.place(1000) }},
		contender{"Spark", func() []float64 {
			return reported(b, l.Program(l.spark.JDK("java"), "-cp", jar+":"+l.spark.Home+"/jars/*", "Placement", "1000", strconv.Itoa(applications)))
		}})
}

func BenchmarkPlacementAtScale(b *testing.B) {
	l := newLab(b)
	race([]figure{{name: "Applications placed a second", rate: true, targets: map[string]float64{"10,000 workers": 0.8}}},
		contender{"10,000 workers", func() []float64 { return l.place(10_000) }},
		contender{"1,000 workers", func() []float64 { return l.place(1000) }})
}

// BenchmarkManyWorkers places the same work on 50,000 workers, or on as many as this machine allows.
func BenchmarkManyWorkers(b *testing.B) {
	const target, otherDescriptors = 50_000, 1000
	var descriptors syscall.Rlimit
	must(0, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &descriptors))
	ports := strings.Fields(string(must(os.ReadFile("/proc/sys/net/ipv4/ip_local_port_range"))))
	workers, limit := target, "the target"
	for name, most := range map[string]int{
		"the limit on a process's open files":         int(min(descriptors.Max, 1<<30)) - otherDescriptors,
		"the ports that one address can connect from": must(strconv.Atoi(ports[1])) - must(strconv.Atoi(ports[0])) - otherDescriptors,
	} {
		if most < workers {
			workers, limit = most, name
		}
	}
	began := time.Now()
	c := newLab(b).simulate(workers)
	defer c.stop()
	fmt.Printf("\n%d workers (%s) registered in %s s, on %.0f connections\n", workers, limit, short(time.Since(began).Seconds()), c.metric("stoker_bus_connections"))
	rate := c.place()
	fmt.Printf("  %s applications placed a second; the bus and the master have %s MiB\n", short(rate), short(residentMiB(c.up)))
}

func (l *lab) place(workers int) []float64 {
	c := l.simulate(workers)
	defer c.stop()
	return []float64{c.place()}
}

// place returns the applications that it has placed a second.
func (c *simulation) place() float64 {
	l := c.lab
	began := time.Now()
	each(l.b, applications, func(n int) error {
		ctx, span := c.user.Tracer().Start(l.b.Context(), "application")
		defer span.End()
		_, err := bus.Call(ctx, c.user, events.Master(), registration(n))
		return err
	})
	for c.Reported.Load() < applications*executorsEach && c.Disturbed.Load() == 0 && time.Since(began) < timeout {
		time.Sleep(time.Millisecond)
	}
	must(bus.Call(l.b.Context(), c.user, events.Master(), events.FlushAudit{}))
	took := time.Since(began)
	if used := l.CoresInUse(); used != applications*executorsEach || c.Disturbed.Load() > 0 {
		l.b.Fatalf("%d cores are in use, and %d processes were disturbed", used, c.Disturbed.Load())
	}
	return applications / took.Seconds()
}

func registration(n int) events.RegisterApplication {
	return events.RegisterApplication{Protocol: events.Protocol, Key: strconv.Itoa(n), Description: events.ApplicationDescription{
		Name: "placed", MaxCores: executorsEach, Executor: events.Shape{Cores: 1, MemoryMiB: 1024},
		Command: events.Command{Runtime: events.RuntimeNative, Program: "true"},
	}}
}

// A simulation is a new stoker up, whose workers are simulated in this process.
type simulation struct {
	fakeworkers.Fleet
	*watched
	lab  *lab
	stop func()
}

func (l *lab) simulate(workers int, flags ...string) *simulation {
	_ = os.RemoveAll(l.Path("state"))
	s := &simulation{lab: l, watched: l.watch(append(flags, "--workers", "0")...)}
	s.Capacity, s.Heartbeat = events.Grant{Cores: 32, MemoryMiB: 128 << 10}, 15*time.Second
	ctx, cancel := context.WithCancel(l.b.Context())
	var working sync.WaitGroup
	each(l.b, workers, func(n int) error {
		self := events.Worker(fmt.Sprint("worker-", n))
		credentials := must(s.key.Pass(self, 0))
		conn, err := bus.Connect(bus.Options{URL: credential.Join(s.url, credentials.String()), Self: self, ReadsRarely: true})
		if err == nil {
			working.Go(func() {
				defer conn.Close()
				if err := s.Work(ctx, conn); err != nil {
					l.b.Error(err)
				}
			})
		}
		return err
	})
	l.Await("the workers to register", func() bool { return s.Registered.Load() >= int64(workers) })
	s.stop = func() {
		cancel()
		working.Wait()
		s.user.Close()
		stop(s.up)
	}
	return s
}

// each calls do for 0 to n-1, as 64 clients would.
func each(b *testing.B, n int, do func(int) error) {
	var clients errgroup.Group
	clients.SetLimit(64)
	for i := range n {
		clients.Go(func() error { return do(i) })
	}
	if err := clients.Wait(); err != nil {
		b.Fatal(err)
	}
}
