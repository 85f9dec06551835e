//go:build cgroup2 && linux

// Package cgroup2 runs the shipped units under systemd and cgroup v2.
// The test boots a guest with no network, and runs its own binary again in there.
package cgroup2

import (
	"errors"
	"flag"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	// The tests build this, which go test's cache learns of only through an import.
	_ "github.com/stoker-cluster/stoker/internal/cli"
	"github.com/stoker-cluster/stoker/internal/testing/harness"
)

var (
	guest = flag.String("guest", "", "the directory that build-guest.sh has filled")
	accel = flag.String("accel", "tcg", "qemu's accelerator; kvm is faster, where it works")
)

const testUnit = `[Unit]
Wants=basic.target
After=basic.target
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate

[Service]
Type=oneshot
Environment=HOME=/root IN_GUEST=1
ExecStart=/usr/bin/guest.test -test.v -test.run InGuest -binaries /usr/bin
StandardOutput=tty
TTYPath=/dev/ttyS0
`

func TestMain(m *testing.M) {
	if target := os.Getenv(cloneVariable); target != "" {
		cloneInto(target)
	}
	harness.Main(m)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheGuestPasses(t *testing.T) {
	if *guest == "" {
		t.Fatal("run make test-cgroup2")
	}
	dir := t.TempDir()
	put := func(name string, content []byte) {
		path := filepath.Join(dir, "root", name)
		check(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o755)))
	}
	sources := map[string]string{"usr/bin/stoker": harness.Build(t, harness.Module+"/cmd/stoker"), "usr/bin/guest.test": "/proc/self/exe"}
	for _, role := range roles {
		sources["etc/systemd/system/"+unitOf(role)] = "../../deploy/systemd/" + unitOf(role)
	}
	for name, source := range sources {
		content, err := os.ReadFile(source)
		check(t, err)
		put(name, content)
	}
	put("etc/systemd/system/test.service", []byte(testUnit))
	// The kernel unpacks one archive after another.
	pack := exec.Command("sh", "-ec", `cp "$0" ../initrd; find . -mindepth 1 | cpio --quiet -o -H newc -R 0:0 >>../initrd`, filepath.Join(*guest, "root.cpio"))
	pack.Dir, pack.Stderr = filepath.Join(dir, "root"), os.Stderr
	check(t, pack.Run())

	qemu := exec.CommandContext(t.Context(), "qemu-system-x86_64", "-accel", *accel, "-cpu", "max", "-smp", "2", "-m", "2G",
		"-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot", "-kernel", filepath.Join(*guest, "vmlinuz"), "-initrd", filepath.Join(dir, "initrd"),
		"-append", "console=ttyS0 quiet loglevel=1 panic=-1 mitigations=off rdinit=/usr/lib/systemd/systemd systemd.unit=test.service systemd.show_status=no systemd.firstboot=no",
	)
	var console strings.Builder
	qemu.Stdout, qemu.Stderr = io.MultiWriter(&console, os.Stdout), os.Stderr
	qemu.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} // as when the test times out
	check(t, qemu.Run())
	for _, test := range []string{"TestLimitsInGuest", "TestUnitsInGuest"} {
		if !strings.Contains(console.String(), "--- PASS: "+test) {
			t.Error(test, "has not passed")
		}
	}
}
