//go:build cgroup2 && linux

package cgroup2

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stoker-cluster/stoker/events"
	"github.com/stoker-cluster/stoker/internal/testing/harness"
	"github.com/stoker-cluster/stoker/internal/testing/limitstest"
)

const (
	unit          = "stoker-worker.service"
	cloneVariable = "CLONE_INTO"
)

// cloneInto is a job that tries to have a child born in another cgroup, which takes no write to any file.
func cloneInto(dir string) {
	cgroup, err := os.Open(dir)
	if err == nil {
		child := exec.Command("/bin/true")
		child.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(cgroup.Fd())}
		err = child.Run()
	}
	fmt.Println("clone:", err)
	os.Exit(0)
}

// inGuest returns a sandbox, and logs systemd's journal if the test fails.
func inGuest(t *testing.T) *harness.Sandbox {
	if os.Getenv("IN_GUEST") == "" {
		t.Skip("the guest runs this")
	}
	s := harness.New(t)
	t.Cleanup(func() {
		s.Program("systemctl", "stop", unitOf("*")).Wait()
		if t.Failed() {
			t.Log(s.Program("journalctl", "--no-pager", "-n", "80", "-u", unitOf("*")).Exits(0))
		}
	})
	return s
}

// The worker is not root.
func TestLimitsInGuest(t *testing.T) {
	s := inGuest(t)
	s.Up("--isolate", "--workers", "0")
	admit := func(name string) *harness.Sandbox {
		user := harness.New(t)
		user.Stoker(strings.Fields(s.Stoker("user", "add", name).Exits(0))[1:]...).Exits(0)
		return user
	}
	ann, bob := admit("ann"), admit("bob")
	join := strings.Fields(s.Stoker("token").Exits(0))[2:]
	start := func(flags ...string) (w events.WorkerInfo) {
		before := s.State().Workers
		check(t, os.MkdirAll("/etc/stoker", 0o755))
		check(t, os.WriteFile("/etc/stoker/worker.env", []byte("OPTIONS="+strings.Join(slices.Concat(join, flags), " ")+"\n"), 0o600))
		s.Program("systemctl", "restart", unit).Exits(0)
		s.Await("the worker", func() bool {
			for _, w = range s.State().Workers {
				if w.State == events.WorkerAlive && !slices.ContainsFunc(before, func(old events.WorkerInfo) bool { return old.Session == w.Session }) {
					return true
				}
			}
			return false
		})
		return w
	}

	w := start(limitstest.Flags()...)
	for _, part := range []events.IsolationPart{events.IsolateMemory, events.IsolateCPU, events.IsolateProcesses} {
		if e := w.Enforcement(part); e.How != "cgroup v2" {
			t.Fatal(e)
		}
	}
	bob.Write("clone.sh", "#!/bin/sh\n"+cloneVariable+"=/sys/fs/cgroup/system.slice/"+unit+"/stoker-self exec /usr/bin/guest.test\n")
	if output := bob.Stoker("submit", "--deploy-mode", "cluster", "./clone.sh").Exits(0); !strings.Contains(output, syscall.ENOSYS.Error()) {
		t.Errorf("a job tried to start a child in the worker's cgroup: %s", output)
	}
	limitstest.Run(t, limitstest.Cluster{Ann: ann, Bob: bob, KillWorker: func() {
		pid, err := strconv.Atoi(strings.TrimSpace(s.Program("systemctl", "show", "--value", "-p", "MainPID", unit).Exits(0)))
		if err != nil || pid == 0 {
			t.Fatal("the worker does not run")
		}
		check(t, syscall.Kill(pid, syscall.SIGKILL))
	}})

	// Without --isolate a cgroup measures, and sets no limit.
	s.Program("systemctl", "stop", unit).Exits(0)
	s = harness.New(t)
	s.Up("--workers", "0")
	join = strings.Fields(s.Stoker("token").Exits(0))[2:]
	start("--heartbeat", "200ms", "--work-dir", "/var/lib/stoker-worker/second")
	defer s.Program("systemctl", "stop", unit).Wait() // before its cluster
	id := limitstest.Submit(s, "setsid sh -c '"+limitstest.Hog(100)+"' & sleep 600")
	limitstest.Await(s, id, "to be measured beyond its session", func(d events.DriverInfo) bool { return d.Usage.MemoryMiB >= 100 && d.Usage.CPUMs > 0 })
}
