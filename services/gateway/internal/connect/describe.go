package connect

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	mathrand "math/rand/v2"
	"slices"
	"strconv"

	"github.com/stoker-cluster/stoker/events"
	"github.com/stoker-cluster/stoker/internal/cli/submit"
	"github.com/stoker-cluster/stoker/internal/inspect/client"
	"github.com/stoker-cluster/stoker/internal/spark/conf"
	"github.com/stoker-cluster/stoker/internal/spark/connecturl"
	"github.com/stoker-cluster/stoker/internal/spark/jvm"
	"github.com/stoker-cluster/stoker/internal/spark/release"
	"github.com/stoker-cluster/stoker/services/gateway/internal/submission"
)

// This file writes the submission of a server.

const (
	mainClass = "org.apache.spark.sql.connect.service.SparkConnectServer"
	// secretVariable has the server refuse all who do not send its value.
	secretVariable = "SPARK_CONNECT_AUTHENTICATE_TOKEN"
	// firstMajor is the first release of Spark that ships the server, and that can ask for a secret.
	firstMajor = 4
	// A server's port is a random one of these, which are below those that Linux, Kubernetes and Nomad hand out.
	firstPort, lastPort = 15100, 19999
)

// defaults have a server hold executors only while it needs them. Spark would keep those with cached or shuffled data for ever.
var defaults = conf.Map{
	"spark.app.name":                                    "Spark Connect",
	"spark.executor.cores":                              "1",
	"spark.dynamicAllocation.enabled":                   "true",
	"spark.dynamicAllocation.initialExecutors":          "1",
	"spark.dynamicAllocation.executorIdleTimeout":       "5m",
	"spark.dynamicAllocation.cachedExecutorIdleTimeout": "5m",
	"spark.dynamicAllocation.shuffleTracking.timeout":   "5m",
	// A client can reattach only to what the server has kept. Its default of 10m is less than a gateway and a client
	// may have in their buffers when they lose each other.
	"spark.connect.execute.reattachable.observerRetryBufferSize": "256m",
}

// reserved lists the settings that the gateway gives each server, and an operator therefore cannot.
var reserved = []string{"spark.master", "spark.remote", "spark.connect.grpc.binding.port", "spark.connect.grpc.binding.address",
	"spark.connect.grpc.port.maxRetries", "spark.connect.authenticate.token", "spark.driver.supervise"}

// A memo is what any gateway needs to call a server.
type memo struct {
	Port   int    `json:"port"`
	Secret string `json:"secret"`
}

func readMemo(text string) (m memo, _ error) {
	if json.Unmarshal([]byte(text), &m) != nil || m.Port < firstPort || m.Port > lastPort {
		return m, errors.New("no gateway submitted it")
	}
	return m, nil
}

// CheckSettings reports a mistake in an operator's settings.
func CheckSettings(operators conf.Map) error {
	for _, key := range reserved {
		if _, set := operators[key]; set {
			return fmt.Errorf("%s is the gateway's to set; leave it out", key)
		}
	}
	return application(operators, connecturl.Options{}).CheckUploaded(nil)
}

func application(operators conf.Map, options connecturl.Options) submit.SparkApp {
	settings := maps.Clone(defaults)
	maps.Copy(settings, operators)
	maps.Copy(settings, options.Settings())
	return submit.SparkApp{Resource: jvm.NoResource, Class: mainClass, Settings: settings, Env: map[string]string{}}
}

var errKindChanged = errors.New("the workers' releases of Spark changed while a spare was being described")

func (e *Endpoint) describe(ctx context.Context, w wish, service events.Service) (d events.DriverDescription, _ error) {
	app := application(e.Settings, w.options)
	runtime, err := e.chooseRuntime(ctx, w.options.Get(connecturl.Release), app.Settings)
	if err != nil {
		return d, err
	}
	environment, err := w.options.Environment(ctx, w.Conn)
	if err != nil {
		return d, err
	}
	if environment != nil {
		runtime = events.WithPython(runtime, environment.Runtime)
		app.Env["PYSPARK_PYTHON"] = "python" // the first on each process's PATH
	}
	kind := kindOf(runtime, w.options.Get(connecturl.Python), app.Settings)
	if service.Spare && service.Kind != kind {
		return d, errKindChanged
	}
	service.Kind = kind

	m := memo{Port: firstPort + mathrand.IntN(lastPort-firstPort+1), Secret: rand.Text()}
	app.Env[secretVariable] = m.Secret
	app.Settings["spark.master"] = e.MasterURL()
	app.Settings["spark.connect.grpc.binding.port"] = strconv.Itoa(m.Port)
	app.Settings["spark.connect.grpc.binding.address"] = "${spark.driver.bindAddress}" // Spark's default is every address
	d, err = app.Describe(events.ClusterMode, runtime)
	if err != nil {
		return d, events.Refused{Code: events.Invalid, Reason: err.Error()}
	}
	if environment != nil {
		environment.File.Name = events.PythonFile
		d.Command.Python, d.Command.Files = &environment.Python, []events.Artifact{environment.File}
	}
	text, err := json.Marshal(m)
	d.User, d.Service, d.Memo = w.claimed, service, string(text)
	return d, err
}

// kindOf is the same for servers that can stand in for each other. A spare can change its queue.
func kindOf(runtime, python string, settings conf.Map) string {
	settings = maps.Clone(settings)
	delete(settings, "spark.stoker.queue")
	digest := sha256.Sum256(fmt.Append(nil, runtime, python, settings)) // a map is printed in order
	return fmt.Sprintf("%s-%x", connecturl.ServicePrefix, digest[:8])
}

// chooseRuntime takes the release that the URL or the operator names, or else the newest that a worker has.
func (e *Endpoint) chooseRuntime(ctx context.Context, named string, settings conf.Map) (string, error) {
	state, err := client.Read(ctx, e.Bus, events.RequestMasterState{Totals: true}, submission.MasterTimeout)
	if err != nil {
		return "", err
	}
	wanted := cmp.Or(settings[submission.RuntimeSetting], newest(state.Totals))
	if named != "" {
		wanted = jvm.AnyRuntime + "-" + named
	}
	if r, known := release.OfRuntime(wanted); known && r.Major < firstMajor {
		return "", fmt.Errorf("a Connect server needs Spark %d or later, and this would be %s; give a worker a later one with --spark-home, or name one with ;release=", firstMajor, wanted)
	}
	return submit.SparkRuntime(state.Totals, wanted)
}

func newest(cluster *events.Totals) string {
	var offered []release.Release
	for runtime := range cluster.Runtimes {
		if r, known := release.OfRuntime(runtime); known {
			offered = append(offered, r)
		}
	}
	if offered == nil {
		return jvm.AnyRuntime
	}
	return slices.MaxFunc(offered, release.Compare).Runtime()
}
