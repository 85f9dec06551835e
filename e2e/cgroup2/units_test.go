//go:build cgroup2 && linux

package cgroup2

import (
	"crypto/rand"
	"errors"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/stoker-cluster/stoker/events"
)

// roles are in the order of an upgrade.
var roles = []string{"bus", "master", "gateway", "console", "worker"}

func unitOf(role string) string { return "stoker-" + role + ".service" }

// TestUnitsInGuest follows docs/machines.md on one machine.
func TestUnitsInGuest(t *testing.T) {
	s := inGuest(t)
	s.Stoker("init", "guest", "--secrets", "secrets").Exits(0)
	secret := func(name string) string { return strings.TrimSpace(s.Read("secrets/" + name)) }
	check(t, errors.Join(os.RemoveAll("/etc/stoker"), os.RemoveAll("/var/lib/stoker-worker")))
	s.Program("sh", "-ec", "install -d -m 700 /etc/stoker; install secrets/cluster.key /etc/stoker/").Exits(0)
	for role, variables := range map[string][]string{
		"bus":     {"OPTIONS=--listen 0.0.0.0 --advertise-bus guest"},
		"master":  {"STOKER_MASTER=guest"},
		"gateway": {"STOKER_MASTER=" + secret("gateway.url"), "STOKER_SPARK_SECRET=" + rand.Text(), "OPTIONS=--host guest --conf spark.authenticate=true"},
		"console": {"STOKER_MASTER=" + secret("console.url"), "OPTIONS=--host 0.0.0.0"},
		"worker":  {"STOKER_JOIN=" + secret("worker.token"), "OPTIONS=--host guest --shuffle-listen 0.0.0.0:7338 --memory 1g"},
	} {
		check(t, os.WriteFile("/etc/stoker/"+role+".env", []byte(strings.Join(variables, "\n")+"\n"), 0o644))
	}
	systemctl := func(args ...string) string { return strings.TrimSpace(s.Program("systemctl", args...).Exits(0)) }
	for _, role := range roles {
		systemctl("enable", "--now", unitOf(role))
	}
	s.Env = append(s.Env, "STOKER_MASTER="+secret("admin.url"))
	listens := func(address string) {
		t.Helper()
		s.Await(address, func() bool {
			conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
			return err == nil && conn.Close() == nil
		})
	}
	works := func() {
		t.Helper()
		s.Await("the master", func() bool { return s.Stoker("status").Wait() == 0 })
		job := s.Stoker("map", "--executor-memory", "128m", "--", "factor").Input("2026\n")
		job.Cmd.Dir = "/tmp"
		if output := job.Exits(0); output != "2026: 2 1013\n" {
			t.Errorf("the job prints %q", output)
		}
		listens("guest:8080")
		listens("guest:7077")
	}
	works()
	s.Write("pry.sh", "#!/bin/sh\ncat /etc/stoker/cluster.key /run/credentials/*/cluster.key /var/lib/stoker-master/* || echo refused\n")
	if output := s.Stoker("submit", "--deploy-mode", "cluster", "--driver-memory", "128m", "./pry.sh").Exits(0); output != "refused\n" {
		t.Errorf("a job that reads the key prints %q", output)
	}

	for _, role := range roles {
		systemctl("restart", unitOf(role))
	}
	works()

	s.Env = append(s.Env, "STOKER_CLUSTER_KEY_FILE="+s.Path("secrets/cluster.key"))
	s.Stoker("backup", "cluster.backup").Exits(0)
	for i := range roles {
		unit := unitOf(roles[len(roles)-1-i])
		if restarts := systemctl("show", "--value", "-p", "NRestarts", unit); restarts != "0" {
			t.Errorf("systemd restarted %s %s times", unit, restarts)
		}
		systemctl("stop", unit)
		if result := systemctl("show", "--value", "-p", "Result", unit); result != "success" {
			t.Errorf("%s ended with %s", unit, result)
		}
	}
	s.Program("sh", "-ec", "rm -r /var/lib/stoker-bus/*").Exits(0)
	systemctl("start", unitOf("bus"))
	listens("guest:4222")
	s.Stoker("restore", "cluster.backup").Exits(0)
	for _, role := range roles {
		systemctl("start", unitOf(role))
	}
	works()
	finished := 0
	for _, d := range s.State().Drivers {
		if d.State == events.DriverFinished {
			finished++
		}
	}
	if finished != 4 {
		t.Errorf("%d jobs have finished, of three before the restore and one after", finished)
	}
}
