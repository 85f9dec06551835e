package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/stoker-cluster/stoker/internal/bus/locate"
	"github.com/stoker-cluster/stoker/internal/cli/localcluster"
	"github.com/stoker-cluster/stoker/internal/cli/sparkcompat"
	"github.com/stoker-cluster/stoker/internal/process/host"
	"github.com/stoker-cluster/stoker/internal/spark/conf"
	"github.com/stoker-cluster/stoker/services/worker"
)

// instanceVariable is how a provider tells a worker which instance it runs in.
const instanceVariable = "STOKER_INSTANCE"

type workerFlags struct {
	settingsFlags
	serviceFlags
	offerFlags
}

func newWorkerCommand() *cobra.Command {
	var f workerFlags
	cmd := &cobra.Command{
		Use:   "worker [URL]",
		Short: "Offer this machine to a cluster",
		Long: `Offer this machine to the cluster whose bus is at URL, waiting for it if it is down.
SIGTERM drains the worker by a deadline. SIGINT, or a second signal, stops it at once.`,
		Args: arguments(0, 1, ""),
		RunE: f.run,
	}
	cmd.Flags().String("join", "", "join the cluster that made `TOKEN` (default $"+joinVariable+")")
	cmd.Flags().String("instance", "", "the `NAME` under which an autoscaler started it (default $"+instanceVariable+")")
	f.offerFlags.register(cmd, &f.settingsFlags, "the machine's")
	cmd.Flags().StringP("work-dir", "d", "", "`DIR` for its cache and its processes (default: the first free STOKER_DIR/work/N)")
	f.bind("work-dir", sparkcompat.WorkerDirKey)
	sparkcompat.IgnoreFlag(cmd, "port", "p", sparkcompat.NoWorkerPort)
	sparkcompat.IgnoreFlag(cmd, "webui-port", "", sparkcompat.NoWorkerUI)
	f.setting(cmd, "host", sparkcompat.WorkerHostKey, "the `NAME` that it goes by (default: the machine's)")
	f.setting(cmd, "run-as", sparkcompat.WorkerUserKey, "run applications as `USER` or UID:GID; the worker must be root (default: its own user)")
	f.setting(cmd, "shuffle-listen", sparkcompat.ShuffleListenKey, "`HOST:PORT` at which other workers read the shuffle files of Go programs (default: a free port on the address in --host, or on the one that reaches the bus)")
	f.setting(cmd, "heartbeat", "spark.stoker.worker.heartbeat", "`TIME` between heartbeats (default 15s)")
	f.setting(cmd, "drain-timeout", "spark.stoker.worker.drainTimeout", "`TIME` that work may go on after SIGTERM; 0 for no limit (default 20s)")
	f.setting(cmd, "disk-budget", "spark.stoker.worker.diskBudget", "`SIZE` that the work directory is kept under; 0 for no limit (default 10g)")
	f.setting(cmd, "memory-kill-factor", "spark.stoker.worker.memoryKillFactor", "kill a process that uses `X` times its memory (default: never)")
	f.setting(cmd, "min-free-memory", "spark.stoker.worker.minFreeMemory", "when less than `SIZE` is free in its container, kill the process furthest over its memory (default: never)")
	registerIsolate(cmd, &f.settingsFlags)
	registerLimits(cmd, &f.settingsFlags)
	registerConfinement(cmd, &f.settingsFlags)
	f.registerDaemon(cmd)
	f.serviceFlags.register(cmd)
	return cmd
}

func (f *workerFlags) run(cmd *cobra.Command, args []string) error {
	settings, err := f.resolve(cmd)
	if err != nil {
		return err
	}
	c, err := f.workerConfig(cmd, settings)
	if err != nil {
		return err
	}
	if c.Log, c.Monitor, err = f.observe(cmd); err != nil {
		return err
	}
	if c.Bus, err = serviceBus(cmd, args); err != nil {
		return err
	}
	c.WorkDir = settings.Map()[sparkcompat.WorkerDirKey]
	if c.WorkDir == "" {
		dir, err := locate.Dir()
		if err != nil {
			return err
		}
		var release func()
		if c.WorkDir, release, err = localcluster.ClaimWorkDir(dir); err != nil {
			return err
		}
		defer release()
	}
	c.ShuffleListen = settings.Map()[sparkcompat.ShuffleListenKey]
	c.Host = cmp.Or(settings.Map()[sparkcompat.WorkerHostKey], os.Getenv("SPARK_LOCAL_HOSTNAME"), os.Getenv("SPARK_LOCAL_IP"))
	c.Instance = cmp.Or(cmd.Flag("instance").Value.String(), os.Getenv(instanceVariable))
	c.RunAs = settings.Map()[sparkcompat.WorkerUserKey]
	if err := enrol(cmd, args, &c); err != nil {
		return err
	}
	if f.metrics != "" {
		f.certificate.askAsWorker(&c)
	}
	c.Ready = func() { ready(cmd, "(worker, work directory %s)", c.WorkDir) }

	ctx, stop := context.WithCancel(context.WithoutCancel(cmd.Context()))
	defer stop()
	c.Drain = drainOnSIGTERM(cmd.Context(), ctx.Done(), stop)
	return worker.Run(ctx, c)
}

// drainOnSIGTERM returns a channel that is closed if the command is interrupted by
// SIGTERM. Any other signal, or a second one, calls stop.
func drainOnSIGTERM(interruptible context.Context, stopped <-chan struct{}, stop func()) <-chan struct{} {
	drain := make(chan struct{})
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	context.AfterFunc(interruptible, func() {
		defer stop()
		defer signal.Stop(signals)
		if interruption(interruptible) != syscall.SIGTERM {
			return
		}
		close(drain)
		for range 2 { // the first is the SIGTERM itself
			select {
			case <-signals:
			case <-stopped:
			}
		}
	})
	return drain
}

// offerFlags say what a worker offers.
type offerFlags struct{ sparkHomes []string }

func (f *offerFlags) register(cmd *cobra.Command, settings *settingsFlags, fallback string) {
	cmd.Flags().StringP("cores", "c", "", "`N` cores for a worker to offer (default: "+fallback+")")
	cmd.Flags().StringP("memory", "m", "", "`SIZE` of the memory for a worker to offer, such as 4g (default: "+fallback+", less 1 GiB)")
	cmd.Flags().StringArrayVar(&f.sparkHomes, "spark-home", nil, "offer the Spark in `DIR`; repeat for other releases (default: SPARK_HOME, or the one on PATH)")
	settings.bind("cores", sparkcompat.WorkerCoresKey)
	settings.bind("memory", sparkcompat.WorkerMemoryKey)
}

func (f *offerFlags) workerConfig(cmd *cobra.Command, settings *conf.Settings) (c worker.Config, err error) {
	if c, err = workerSettings(settings); err != nil {
		return c, usageError(err)
	}
	c.SparkHomes, c.SparkSettings = f.sparkHomes, settings.Map()
	if err := keepPrivate(cmd, &c); err != nil {
		return c, err
	}
	c.Resources, err = host.Resources(cmd.Context(), settings.Map())
	return c, err
}

// workerSettings leaves what is not set at zero, which is the worker's default.
func workerSettings(settings *conf.Settings) (c worker.Config, err error) {
	const rolling, budget = "spark.executor.logs.rolling.", "spark.stoker.worker.diskBudget"
	r := conf.Read(settings)
	c = worker.Config{
		Cores:           r.PositiveInt(sparkcompat.WorkerCoresKey, 0),
		Heartbeat:       r.Duration("spark.stoker.worker.heartbeat", time.Second, 0),
		RegisterTimeout: r.Duration("spark.stoker.worker.registerTimeout", time.Second, 0),
		// With the kill grace, this is the 30 s that Kubernetes gives a pod.
		DrainTimeout:    r.Duration("spark.stoker.worker.drainTimeout", time.Second, 20*time.Second),
		KillGrace:       r.Duration("spark.worker.driverTerminateTimeout", time.Millisecond, 0),
		LogFileBytes:    r.Bytes(rolling+"maxSize", 0),
		CleanupInterval: r.Duration("spark.worker.cleanup.interval", time.Second, 0),
		CleanupAge:      r.Duration("spark.worker.cleanup.appDataTtl", time.Second, 0),
		DiskBudget:      r.Bytes(budget, 0),
		MinFreeMemory:   r.Bytes("spark.stoker.worker.minFreeMemory", 0),
		Isolate:         r.Bool(isolateKey, false),
		CapCPU:          r.Bool(capCPUKey, false),
		MaxProcesses:    r.PositiveInt(maxProcessesKey, 0),
		DataDirs:        r.List(dataDirsKey),
		UIDs:            r.String(uidsKey, ""),
		UIDDir:          r.String(uidDirKey, ""),
	}
	if s, ok := settings.Lookup(sparkcompat.WorkerMemoryKey); ok {
		mib, err := conf.ParseMiB(s.Origin.String(), s.Value, conf.Byte)
		c.MemoryMiB = int(mib)
		if err != nil || mib == 0 {
			return c, cmp.Or(err, fmt.Errorf("%s 0 offers nothing; write a size such as 4g", s.Origin))
		}
	}
	if rolled := r.Int(rolling+"maxRetainedFiles", -1); rolled >= 0 {
		c.LogFiles = rolled + 1
	}
	cleanup := r.Bool("spark.worker.cleanup.enabled", true)
	if !cleanup {
		c.CleanupAge = -1
	}
	// Someone who turns cleanup off expects files to stay, unless they name a budget.
	if c.DiskBudget == 0 && (r.Has(budget) || !cleanup) {
		c.DiskBudget = -1
	}
	if s, ok := settings.Lookup("spark.stoker.worker.memoryKillFactor"); ok {
		if c.MemoryKillFactor, err = strconv.ParseFloat(s.Value, 64); err != nil {
			return c, &conf.ValueError{Name: s.Key, Text: s.Value, Origin: s.Origin, Err: errors.New("is not a number; write one such as 1.5")}
		}
	}
	return c, r.Err()
}
