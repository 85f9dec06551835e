package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/stoker-cluster/stoker/internal/auth/credential"
	"github.com/stoker-cluster/stoker/internal/auth/httpauth"
	"github.com/stoker-cluster/stoker/internal/bus/locate"
	"github.com/stoker-cluster/stoker/internal/cli/localcluster"
	"github.com/stoker-cluster/stoker/internal/cli/sparkcompat"
	"github.com/stoker-cluster/stoker/internal/inspect/render"
	"github.com/stoker-cluster/stoker/internal/spark/conf"
	"github.com/stoker-cluster/stoker/services/gateway"
)

// maxWorkers is far more than one machine has use for.
const maxWorkers = 1024

type upFlags struct {
	settingsFlags
	serviceFlags
	offerFlags
	listen    string
	automatic bool
}

func newUpCommand() *cobra.Command {
	var f upFlags
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Run a whole cluster on this machine",
		Long: `Run a bus, a master, a Spark gateway, the console and workers in this process, with their data in STOKER_DIR.
It prints a line that starts with "ready" once it accepts work, and runs until interrupted.
With --listen beyond loopback, it then prints the lines with which other machines join and log in.`,
		Example: "  stoker up --workers 3 --cores 2 --memory 4g",
		Args:    arguments(0, 0, ""),
		RunE:    f.run,
	}
	flags := cmd.Flags()
	f.setting(cmd, "workers", sparkcompat.WorkersKey, "run `N` workers (default 1)")
	f.offerFlags.register(cmd, &f.settingsFlags, "a share of the machine's")
	registerIsolate(cmd, &f.settingsFlags)
	registerLimits(cmd, &f.settingsFlags)
	registerConfinement(cmd, &f.settingsFlags)
	registerAcceptUnenforced(cmd, &f.settingsFlags)
	registerListen(cmd, &f.listen)
	registerGatewayPorts(cmd, &f.settingsFlags)
	registerConsole(cmd, &f.settingsFlags)
	flags.BoolVar(&f.automatic, "automatic", false, "run as the cluster that a command starts for itself")
	_ = flags.MarkHidden("automatic")
	f.registerDaemon(cmd)
	f.serviceFlags.register(cmd)
	return cmd
}

func (f *upFlags) run(cmd *cobra.Command, _ []string) error {
	if f.automatic {
		return f.runAutomatic(cmd)
	}
	if url, _ := locate.Configured(cmd.Flag("master").Value.String()); url != "" {
		note(cmd, "up makes a cluster of its own; commands use the one of --master, %s or stoker login", locate.MasterVariable)
	}
	return f.runCluster(cmd)
}

// runAutomatic answers the client that started it with one line on stdout.
func (f *upFlags) runAutomatic(cmd *cobra.Command) error {
	// The client may be gone by then, and the write must not be fatal.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	f.listen = "127.0.0.1:0"
	err := f.runCluster(cmd)
	if other, ok := errors.AsType[localcluster.RunningError](err); ok {
		ready(cmd, "%s", other.URL)
		return nil
	}
	if err != nil {
		fmt.Fprintln(cmd.OutOrStdout(), render.Line(err.Error()))
	}
	return err
}

func (f *upFlags) runCluster(cmd *cobra.Command) error {
	c, err := f.config(cmd)
	if err != nil {
		return err
	}
	if err := f.secure(c); err != nil {
		return err
	}
	cores, memoryMiB := 0, 0
	for _, w := range c.Workers {
		cores, memoryMiB = cores+w.Cores, memoryMiB+w.MemoryMiB
	}
	var spark, console string
	c.Gateway.Ready = func(a gateway.Addresses) { spark = gatewayURLs(a) }
	if c.Console != nil {
		c.Console.Ready = func(url string) { console = ", console at " + url }
	}
	c.Ready = func(url string) {
		ready(cmd, "%s %s (%s, %s, %s, data in %s)%s", url, spark,
			render.Count(len(c.Workers), "worker"), render.Count(cores, "core"), render.Memory(memoryMiB), c.Dir, console)
		printInvitations(cmd, c.Advertised(url))
	}
	return localcluster.Run(cmd.Context(), c)
}

// secure gives the gateway and the console the process's certificate, if it has one.
func (f *upFlags) secure(c localcluster.Config) error {
	c.Gateway.TLS = f.certificate.config()
	if c.Console != nil {
		c.Console.TLS = f.certificate.config()
	}
	if err := checkPlain(*c.Gateway); err != nil {
		return err
	}
	return f.certificate.signWithKey(slices.Concat(gatewayHosts(c.Gateway), consoleHosts(c.Console), []string{f.metrics})...)
}

func (f *upFlags) config(cmd *cobra.Command) (c localcluster.Config, err error) {
	settings, err := f.resolve(cmd)
	if err != nil {
		return c, err
	}
	r := conf.Read(settings)
	workers := r.Int(sparkcompat.WorkersKey, 1)
	if r.Err() != nil || workers < 0 || workers > maxWorkers {
		return c, usageError(cmp.Or(r.Err(), fmt.Errorf("%d workers is out of range; give --workers 0 to %d", workers, maxWorkers)))
	}
	c = localcluster.Config{Listen: f.listen, Automatic: f.automatic}
	if c.Log, c.Monitor, err = f.observe(cmd); err != nil {
		return c, err
	}
	if c.Advertise, err = advertised(cmd, f.listen); err != nil {
		return c, err
	}
	if c.Master, err = masterConfig(settings); err != nil {
		return c, err
	}
	ports := settings
	if f.automatic { // an automatic cluster is private, so it ignores the ports in Spark's files
		ports = new(conf.Settings)
	}
	public := credential.Host(c.Advertise)
	host, anyPorts := cmp.Or(httpauth.Host(f.listen), "0.0.0.0"), strings.HasSuffix(f.listen, ":0")
	spark, err := gatewayConfig(ports, host, anyPorts)
	if err != nil {
		return c, err
	}
	if _, named := ports.Lookup(sparkcompat.GatewayHostKey); !named {
		spark.Advertise = cmp.Or(spark.Advertise, public)
	}
	if f.automatic { // keep this machine's other users out; the drivers of stoker submit have tickets
		spark.TrustedNetworks, spark.Secret = httpauth.None.String(), conf.Read(settings).String(sparkcompat.SecretKey, "")
	}
	c.Gateway = &spark
	if c.Console, err = consoleConfig(ports, host, anyPorts); err != nil {
		return c, err
	} else if c.Console != nil {
		c.Console.Advertise, c.Console.TrustedNetworks = cmp.Or(c.Console.Advertise, spark.Advertise), spark.TrustedNetworks
	}
	worker, err := f.workerConfig(cmd, settings)
	if err != nil {
		return c, err
	}
	if _, asked := settings.Lookup(sparkcompat.WorkerUserKey); asked {
		return c, usageError(fmt.Errorf("%s is not for stoker up, whose directory is closed to other users; run up --workers 0, and stoker worker --run-as beside it", sparkcompat.WorkerUserKey))
	}
	worker.Host = cmp.Or(os.Getenv("SPARK_LOCAL_IP"), boundHost(f.listen, public), "127.0.0.1")
	if public != "" { // these workers reach the bus on loopback, where other machines could not read their shuffle files
		worker.ShuffleListen = net.JoinHostPort(worker.Host, "0")
	}
	if c.Workers, err = localcluster.Split(worker, workers); err != nil {
		return c, err
	}
	c.Dir, err = locate.Dir()
	return c, err
}
