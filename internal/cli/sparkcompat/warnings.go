package sparkcompat

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/stoker-cluster/stoker/internal/spark/conf"
)

// daemonPrefixes begin the settings that no application reads. In a file that
// applications share, only these get a warning.
var daemonPrefixes = []string{
	"spark.deploy.", "spark.master.", "spark.worker.", "spark.dead.worker.", "spark.executor.logs.rolling.", "spark.authenticate",
	"spark.ui.killEnabled", "spark.ui.reverseProxy", "spark.stoker.worker.", "spark.stoker.gateway.", "spark.stoker.streams.",
	"spark.stoker.user.",
}

// These say why a worker has none of the ports of Spark's.
const (
	NoWorkerPort = "a worker takes its orders from the bus"
	NoWorkerUI   = "the console has every worker's page and logs"
)

// replacements says what Stoker has in place of the settings and variables with each prefix.
var replacements = []struct{ prefix, text string }{
	{"spark.deploy.recovery", "a master always recovers from the bus"},
	{"spark.deploy.zookeeper.", "masters elect their leader through the bus"},
	{"spark.authenticate", "the gateway takes spark.authenticate=true with spark.authenticate.secret, and encrypts nothing"},
	{"spark.master.rest.filters", "REST takes a token, the shared secret or a trusted network"},
	{"spark.ui.reverseProxy", "the console always serves each application's UI, at /proxy/ID/"},
	{ConnectServerPrefix, "it is for a gateway with --connect"},
	{"spark.executor.logs.rolling.", "logs are rolled by size"},
	{"spark.worker.decommission.signal", "SIGTERM drains a worker"},
	{"SPARK_WORKER_INSTANCES", "run stoker worker once for each"},
	{"SPARK_EXECUTOR_INSTANCES", "set spark.executor.instances"},
	{"SPARK_WORKER_DIR", "the workers of stoker up work in STOKER_DIR"},
	{"SPARK_WORKER_PORT", NoWorkerPort},
	{"SPARK_WORKER_WEBUI_PORT", NoWorkerUI},
	{"spark.worker.ui.port", NoWorkerUI},
	{"SPARK_DAEMON_", "Stoker's services run no JVM; only a worker's shuffle service does"},
	{"SPARK_LOG_", "Stoker's services log on stderr"},
	{"SPARK_PID_DIR", "Stoker's services stay in the foreground"},
}

// Warnings has a line for each variable and setting that was meant for the command and changes nothing.
func (c *Command) Warnings(settings *conf.Settings) (lines []string) {
	for _, name := range c.ignoredVariables(settings) {
		if value := os.Getenv(name); value != "" && !conf.IsServiceLink(value) {
			lines = append(lines, fmt.Sprintf("$%s is not honoured%s", name, replacement(name)))
		}
	}
	honouredBy := c.honouredBy(settings)
	for _, s := range settings.All() {
		services := honouredBy[s.Key]
		switch {
		case slices.ContainsFunc(services, c.includes):
		case s.Origin.Layer == conf.Flag || s.Origin.Layer == conf.Environment: // the command itself bound these to the setting
		case len(services) > 0 && s.Origin.Layer == conf.ConfFlag:
			lines = append(lines, fmt.Sprintf("%s (from %s) is not honoured here; give it to stoker %s", s.Key, s.Origin, services[0]))
		case len(services) == 0 && (s.Origin.Layer >= conf.JavaOptions || hasAnyPrefix(s.Key, daemonPrefixes)):
			lines = append(lines, fmt.Sprintf("%s (from %s) is not honoured%s", s.Key, s.Origin, replacement(s.Key)))
		}
	}
	return lines
}

func (c *Command) includes(name string) bool {
	return slices.ContainsFunc(c.own, func(s service) bool { return s.name == name })
}

func (c *Command) ignoredVariables(settings *conf.Settings) []string {
	names := []string{"SPARK_LOG_DIR", "SPARK_LOG_MAX_FILES", "SPARK_PID_DIR", "SPARK_NICENESS"}
	runsShuffleService := c.includes("worker") && conf.Read(settings).Bool("spark.shuffle.service.enabled", false)
	if !runsShuffleService {
		names = append(names, "SPARK_DAEMON_MEMORY", "SPARK_DAEMON_CLASSPATH")
	}
	for _, s := range c.own {
		names = append(names, s.ignoredVariables...)
	}
	switch c.name {
	case "up":
		names = append(names, "SPARK_WORKER_DIR")
	case "worker":
		names = append(names, "SPARK_WORKER_INSTANCES")
	case "doctor":
		names = append(names, "SPARK_WORKER_INSTANCES", "SPARK_EXECUTOR_INSTANCES", "SPARK_YARN_USER_ENV", "SPARK_YARN_QUEUE")
	}
	return names
}

// honouredBy maps each setting to the names of the services that honour it.
func (c *Command) honouredBy(settings *conf.Settings) map[string][]string {
	services := map[string][]string{}
	for _, s := range c.all {
		lookedUp := settings.Asked(func(watched *conf.Settings) { _ = s.read(watched) })
		for key := range settings.Map() {
			if lookedUp[key] || s.variables[key] != "" || c.honoursUnread(s, key) {
				services[key] = append(services[key], s.name)
			}
		}
	}
	return services
}

// honoursUnread reports whether a service honours a setting that its reader has not looked up.
func (c *Command) honoursUnread(s service, key string) bool {
	switch {
	case hasAnyPrefix(key, s.optional):
		return !c.includes(s.name)
	case slices.Contains(s.apart, key):
		return c.name != "up"
	}
	return hasAnyPrefix(key, s.prefixes)
}

// replacement returns the end of a warning: what Stoker has in place of a setting or variable, if anything.
func replacement(name string) string {
	for _, r := range replacements {
		if strings.HasPrefix(name, r.prefix) {
			return ": " + r.text
		}
	}
	return ""
}

func hasAnyPrefix(text string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}
