//go:build deploy

package deploy_test

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stoker-cluster/stoker/internal/testing/harness"
)

// TestUnits has systemd check the units, and then runs their commands itself, with
// their variables and those of docs/machines.md. Package cgroup2 tries their sandboxing.
func TestUnits(t *testing.T) {
	m := harness.NewNetwork(t).Plug(harness.New(t))
	s := &site{Sandbox: m.Sandbox, t: t}
	s.makeSecrets(m.Address)
	expand := strings.NewReplacer("%d", s.Path("secrets"), "%S", s.Path("lib"), "ExecStart=stoker", "ExecStart="+harness.Build(t, harness.Module+"/cmd/stoker"))
	verify := []string{"verify", "--man=false", "--recursive-errors=no"}
	services := map[string]*harness.Process{}
	for role, file := range map[string][]string{
		"bus":     {"OPTIONS=--listen 0.0.0.0 --advertise-bus " + m.Address},
		"master":  {"STOKER_MASTER=" + m.Address},
		"gateway": {"STOKER_MASTER=" + s.Read("secrets/gateway.url"), "STOKER_SPARK_SECRET=" + s.Read("secrets/spark.secret"), "OPTIONS=--host " + m.Address + " --conf spark.authenticate=true"},
		"console": {"STOKER_MASTER=" + s.Read("secrets/console.url"), "OPTIONS=--host 0.0.0.0"},
		"worker":  {"STOKER_JOIN=" + s.Read("secrets/worker.token"), "OPTIONS=--host " + m.Address + " --shuffle-listen 0.0.0.0:7338"},
	} {
		name := "stoker-" + role + ".service"
		text, err := os.ReadFile(source("deploy/systemd/" + name))
		if err != nil {
			t.Fatal(err)
		}
		s.Write(name, expand.Replace(string(text)))
		s.run("chmod", "644", name)
		verify = append(verify, s.Path(name))
		var command string
		for line := range strings.Lines(s.Read(name)) {
			switch key, value, _ := strings.Cut(line, "="); key {
			case "Environment":
				file = append(file, strings.Fields(value)...)
			case "ExecStart":
				command = value
			}
		}
		services[role] = s.Program("/bin/sh", "-c", "exec "+command)
		services[role].Cmd.Env = append(slices.Clip(file), "PATH="+os.Getenv("PATH"))
		services[role].Start()
	}
	check := s.Program("systemd-analyze", verify...)
	check.Exits(0)
	if strings.Contains(check.Stderr(), "stoker") {
		t.Errorf("systemd complains:\n%s", check.Stderr())
	}
	for _, service := range services {
		service.Ready()
	}
	if out := s.Stoker("map", "--", "factor").Input("2026\n").Exits(0); out != "2026: 2 1013\n" {
		t.Errorf("the first job prints %q", out)
	}
	for _, role := range []string{"worker", "console", "gateway", "master", "bus"} {
		services[role].Signal(syscall.SIGTERM)
		services[role].Exits(0) // or systemd would call a stop a failure
	}
}
