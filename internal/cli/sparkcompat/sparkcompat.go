// Package sparkcompat lets Stoker's services take the place of Spark's Master and
// Worker daemons. It reads their flags, variables and -D options, and warns of each
// one that Stoker does not honour. It does the same for those of applications.
package sparkcompat

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/stoker-cluster/stoker/internal/spark/conf"
)

// The settings behind the flags and variables of Spark's Master.
const (
	GatewayHostKey  = "spark.stoker.gateway.host"
	GatewayPortKey  = "spark.stoker.gateway.port"
	WebPortKey      = "spark.master.ui.port"
	AuthenticateKey = "spark.authenticate"
	SecretKey       = "spark.authenticate.secret"
)

// The settings that only stoker worker has.
const (
	WorkerUserKey    = "spark.stoker.worker.runAs"
	ShuffleListenKey = "spark.stoker.worker.shuffleListen"
)

// ConnectServerPrefix comes before a setting of Spark's that is for every Connect server.
const ConnectServerPrefix = "spark.stoker.gateway.connect.server."

// The settings behind the flags and variables of Spark's Worker.
const (
	WorkerCoresKey  = "spark.stoker.worker.cores"
	WorkerMemoryKey = "spark.stoker.worker.memory"
	WorkerDirKey    = "spark.stoker.worker.dir"
	WorkerHostKey   = "spark.stoker.worker.host"
	WorkersKey      = "spark.stoker.worker.instances"
)

// Readers are the functions with which the services read their settings. A setting
// counts as honoured if one of them looks it up, so there is no second list to maintain.
type Readers struct {
	Master, Gateway, Console, Worker func(*conf.Settings) error
}

// A service is what one of Stoker's services takes from Spark's configuration.
type service struct {
	name string
	read func(*conf.Settings) error
	// optionsVariable holds its -D options.
	optionsVariable string
	// variables maps its settings to the environment variables that set them.
	variables map[string]string
	// prefixes begin the settings that it honours though read does not look them up.
	prefixes []string
	// optional begin those that it reads only with a flag, which another service cannot see.
	optional []string
	// apart are those that it honours only in a process of its own, and so not under stoker up.
	apart []string
	// ignoredVariables mean something only to Spark's daemon.
	ignoredVariables []string
}

func services(r Readers) []service {
	return []service{
		{name: "master", read: r.Master, optionsVariable: "SPARK_MASTER_OPTS"},
		{
			name: "gateway", read: r.Gateway, optionsVariable: "SPARK_MASTER_OPTS",
			variables: map[string]string{GatewayHostKey: "SPARK_MASTER_HOST", GatewayPortKey: "SPARK_MASTER_PORT", SecretKey: "STOKER_SPARK_SECRET"},
			optional:  []string{ConnectServerPrefix},
		},
		{
			name: "console", read: r.Console, optionsVariable: "SPARK_MASTER_OPTS",
			variables: map[string]string{GatewayHostKey: "SPARK_MASTER_HOST", WebPortKey: "SPARK_MASTER_WEBUI_PORT", SecretKey: "STOKER_SPARK_SECRET"},
		},
		{
			name: "worker", read: r.Worker, optionsVariable: "SPARK_WORKER_OPTS",
			variables:        map[string]string{WorkerCoresKey: "SPARK_WORKER_CORES", WorkerMemoryKey: "SPARK_WORKER_MEMORY", WorkerDirKey: "SPARK_WORKER_DIR"},
			prefixes:         []string{AuthenticateKey, "spark.worker.resource", "spark.shuffle.", "spark.ssl.rpc.", "spark.local.dir", "spark.decommission.enabled", WorkerHostKey, WorkersKey},
			apart:            []string{WorkerUserKey, ShuffleListenKey},
			ignoredVariables: []string{"SPARK_WORKER_PORT", "SPARK_WORKER_WEBUI_PORT"},
		},
	}
}

// A Command is a stoker command that reads the configuration of Spark's daemons.
type Command struct {
	name string
	// own are those of all the services whose settings the command reads.
	all, own []service
}

// For returns the command with the given name. The commands up and doctor read the
// settings of every service, and any other those of the service that it is named after.
func For(name string, r Readers) *Command {
	c := &Command{name: name, all: services(r)}
	for _, s := range c.all {
		if name == s.name || name == "up" || name == "doctor" {
			c.own = append(c.own, s)
		}
	}
	return c
}

// UseVariables has sources read the daemons' environment variables in place of spark-submit's.
func (c *Command) UseVariables(sources *conf.Sources) {
	sources.Variables, sources.OptionVariables = map[string]string{}, []string{"SPARK_DAEMON_JAVA_OPTS"}
	for _, s := range c.own {
		sources.OptionVariables = slices.Compact(append(sources.OptionVariables, s.optionsVariable))
		maps.Copy(sources.Variables, s.variables)
	}
	if c.name == "up" {
		sources.Variables[WorkersKey] = "SPARK_WORKER_INSTANCES"
	}
}

// Check returns an error for each of the command's services that would refuse the settings.
func (c *Command) Check(settings *conf.Settings) (errs []error) {
	for _, s := range c.own {
		if err := s.read(settings); err != nil {
			errs = append(errs, fmt.Errorf("stoker %s would not start: %w", s.name, err))
		}
	}
	return errs
}

// LoadEnv puts the variables of spark-env.sh into this process's environment, and so
// into that of all it starts, as Spark's scripts do.
func LoadEnv(ctx context.Context) error {
	env, err := conf.SparkEnv(ctx)
	for name, value := range env {
		err = cmp.Or(err, os.Setenv(name, value))
	}
	return err
}
