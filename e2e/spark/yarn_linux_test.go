//go:build spark && yarn

package spark

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stoker-cluster/stoker/events"
	"github.com/stoker-cluster/stoker/internal/testing/harness"
	"github.com/stoker-cluster/stoker/internal/testing/sparktest"
)

// everyRelease returns the flags of a worker that has them all.
func everyRelease(t *testing.T) (flags []string) {
	for _, version := range sparktest.Versions {
		flags = append(flags, "--spark-home", sparktest.Get(t, version).Home)
	}
	return flags
}

// printed waits for the output of an application's containers to hold a text, and returns that output.
func (s *site) printed(id, text string) (output string) {
	s.t.Helper()
	s.await(id+" to print "+text, func() bool {
		ended := s.Status(id).Driver.State.Ended()
		logs := s.Stoker("logs", id)
		output = logs.Exits(0) + logs.Stderr()
		if ended && !strings.Contains(output, text) {
			s.t.Fatalf("%s ended and never printed %q\n%s", id, text, s.Stoker("explain", id).Exits(0))
		}
		return strings.Contains(output, text)
	})
	return output
}

func TestEachReleaseRunsOnYARNInBothModes(t *testing.T) {
	sparktest.Each(t, func(t *testing.T, spark sparktest.Spark) {
		s := soleSite(t)
		s.Env = append(s.Env, "PYSPARK_PYTHON="+spark.Python)
		s.upWithYARN(append(everyRelease(t), "--cores", "4", "--memory", "8g")...)
		// The main class is in --jars, and not in the application's own jar.
		sparktest.WriteJar(t, s.Path("empty.jar"), map[string]string{"nothing.txt": ""})
		for _, modes := range [][2]string{{"client", "cluster"}, {"cluster", "client"}} {
			python := s.sparkSubmit(spark, append(s.shipping(), "--deploy-mode", modes[0], "--num-executors", "1", harness.Testdata("onyarn.py"), "sums", "shipped")...).Start()
			jvm := s.sparkSubmit(spark, "--deploy-mode", modes[1], "--num-executors", "1", "--jars", jar(t), "--class", "App", "empty.jar", "sums", "versions").Start()
			for submit, want := range map[*harness.Process][]string{
				python: {"sums " + pythonSums, shippedWords},
				jvm:    {javaSums, "versions " + spark.Version + " " + spark.Version},
			} {
				id := s.yarnID(submit)
				output := s.exits(submit, 0)
				equal(t, "runtime", s.outcome(id, events.DriverFinished).Driver.Description.Command.Runtime, events.ScriptRuntime(spark.Runtime()))
				contains(t, output+s.Stoker("logs", id).Exits(0), want...)
			}
		}
	})
}

func TestTheScalaShellRunsOnYARNWithItsGPU(t *testing.T) {
	s := soleSite(t)
	s.Write("gpus.json", `[{"id":{"componentName":"spark.worker","resourceName":"gpu"},"addresses":["3","5"]}]`)
	s.upWithYARN("-D", "spark.worker.resourcesFile=gpus.json")
	shell := s.script(s.spark, "bin/spark-shell", "--num-executors", "1", "-c", "spark.executor.resource.gpu.amount=1", "-c", "spark.task.resource.gpu.amount=1")
	shell.Input(`val gpus = sc.parallelize(1 to 4, 2).flatMap(_ => org.apache.spark.TaskContext.get().resources()("gpu").addresses).distinct().collect()
println(gpus.mkString("GPUs ", ",", " on " + sc.master))
`)
	contains(t, s.exits(shell, 0), "GPUs 3 on yarn")
}

func TestSparkSubmitLearnsHowAYARNApplicationEnded(t *testing.T) {
	s := soleSite(t).upWithYARN("--cores", "6", "--memory", "8g")
	s.Stoker("queue", "set", "etl").Exits(0)
	submit := func(args ...string) *harness.Process {
		return s.sparkSubmit(s.spark, append([]string{"--deploy-mode", "cluster", "--num-executors", "1"}, args...)...).Start()
	}
	retried, failing := submit(jar(t), "crash-once", "sums"), submit(harness.Testdata("onyarn.py"), "raise=no such table")
	s.exits(retried, 0)
	equal(t, "attempts after a crash", s.outcome(s.yarnID(retried), events.DriverFinished).Driver.Attempt, 2)
	s.exits(failing, 1)
	equal(t, "attempts of a failing program", s.outcome(s.yarnID(failing), events.DriverFailed).Driver.Attempt, 2)
	contains(t, failing.Stderr(), "final status: FAILED", "User application exited with status 1", "ValueError: no such table")

	early, misplaced := submit("-c", "spark.yarn.maxAppAttempts=1", jar(t), "no-such-step"), submit("--queue", "nightly", jar(t))
	killed := submit(jar(t), "register", "await=/nowhere")
	s.exits(early, 1)
	equal(t, "attempts with a limit", s.outcome(s.yarnID(early), events.DriverFailed).Driver.Attempt, 1)
	contains(t, early.Stderr(), "final status: FAILED", "IllegalArgumentException: no-such-step")
	s.exits(misplaced, 1)
	contains(t, misplaced.Stderr(), "YarnException", `"nightly"`)
	s.printed(s.yarnID(killed), "waiting")
	s.Stoker("kill", s.yarnID(killed)).Exits(0)
	s.exits(killed, 1)
	contains(t, killed.Stderr(), "final status: KILLED")
	s.await("every core to be free", func() bool { return s.CoresInUse() == 0 })
}

func TestAYARNAttemptThatIsLostWithItsWorkerDoesNotCount(t *testing.T) {
	s := soleSite(t).upWithYARN("--workers", "0", "-D", "spark.worker.timeout=8")
	worker := func(name string) *harness.Process {
		return s.Service("worker", "--cores", "2", "--memory", "4g", "--work-dir", s.Path(name))
	}
	first := worker("first")
	submit := s.sparkSubmit(s.spark, "--deploy-mode", "cluster", "--num-executors", "1", "-c", "spark.yarn.maxAppAttempts=1", jar(t), "register", "await="+s.Path("go"), "sums")
	id := s.yarnID(submit)
	s.printed(id, "waiting")
	crash(first)
	s.Await("the driver to die with its worker", func() bool { return len(s.Processes("ApplicationMaster")) == 0 })
	s.Write("go", "")
	worker("second")
	s.exits(submit, 0)
	equal(t, "attempts", s.outcome(id, events.DriverFinished).Driver.Attempt, 2)
	contains(t, s.Stoker("logs", id).Exits(0), javaSums)
}

func TestAYARNNotebookGrowsShrinksAndMakesWay(t *testing.T) {
	port := freePort(t)
	s := soleSite(t).upWithYARN("--cores", "3", "-D", "spark.shuffle.service.enabled=true", "-D", "spark.shuffle.service.port="+port)
	s.Stoker("queue", "set", "default", "--grace", "1s", "--preempt-after", "never").Exits(0)
	s.Stoker("queue", "set", "urgent", "--guaranteed-cores", "1", "--preempt-after", "1s").Exits(0)
	holds := func(cores int) func(events.AppInfo) bool {
		return func(a events.AppInfo) bool { return a.Cores == cores }
	}
	n := s.notebook()
	id := n.start("notebook", map[string]string{
		"spark.dynamicAllocation.enabled": "true", "spark.dynamicAllocation.executorIdleTimeout": "3s",
		"spark.shuffle.service.enabled": "true", "spark.shuffle.service.port": port, "spark.dynamicAllocation.shuffleTracking.enabled": "false",
		"spark.task.maxFailures": "1", "spark.executor.maxNumFailures": "1", // so a preemption that counted would end it
	})
	n.shuffle("gate")
	s.exits(s.Stoker("map", "--queue", "urgent", "--", "true").Input("once\n"), 0)
	s.await("the preempted task to start again", func() bool { return len(n.mapTasks("gate")) == 3 })
	n.finish("gate")
	contains(t, s.Stoker("explain", id).Exits(0), "to make way for", "queue urgent")

	s.app("notebook", "release its executors", holds(0))
	equal(t, "the shuffle, from the service", n.send("reread()").value(), pythonSums)
	equal(t, "map tasks", len(n.mapTasks("gate")), 3)
	special := n.send(`in_profile("700m")`).value()
	equal(t, "the profile's memory", executor(s.Status(id).Apps[0], special).Grant.TotalMiB(), 700+384)
	n.send("sc.stop()").value()
	s.outcome(id, events.DriverFinished)
}

func TestAYARNJobBringsItsOwnSpark(t *testing.T) {
	s := soleSite(t).up("--yarn-port", "0")
	s.useYARN(s.Sandbox, "--upload-jars")
	oldest := sparktest.Get(t, sparktest.Versions[0]) // which the worker lacks
	submit := s.sparkSubmit(oldest, "--deploy-mode", "cluster", "--num-executors", "1", jar(t), "versions")
	s.exits(submit, 0)
	contains(t, s.Stoker("logs", s.yarnID(submit)).Exits(0), "versions "+oldest.Version+" "+oldest.Version)
	unpacked, _ := filepath.Glob(s.Path("state/work/1/.stoker/cache/*/tree/spark-core_*.jar"))
	equal(t, "copies in the worker's cache", len(unpacked), 1)
}

func TestAnIsolatedYARNJobIsHeldToItsRightsAndItsMemory(t *testing.T) {
	harness.NeedsRoot(t)
	s := soleSite(t)
	s.Write("archive.py", archiveJob)
	s.Write("quick/nice", quickNice)
	for _, name := range []string{"quick", "quick/nice", "tmp"} {
		if err := os.Chmod(s.Path(name), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	s.Env = append(s.Env, "STOKER_ARCHIVES="+s.Path("archives"), "PATH="+s.Path("quick")+":"+os.Getenv("PATH"))
	s.up("--yarn-port", "0", "--isolate", "--accept-unenforced", "memory,cpu,processes", "-D", "spark.stoker.isolate.uidDir="+s.Path("uids"))
	s.useYARN(s.Sandbox, "--user", "ann")
	submit := s.sparkSubmit(s.spark, slices.Concat(s.shipping(), []string{
		"--deploy-mode", "cluster", "--num-executors", "1", "-c", "spark.yarn.maxAppAttempts=1", "-c", "spark.task.maxFailures=1",
		"-c", "spark.executor.extraJavaOptions=-Xshare:auto", // which saves the build of its archive
		harness.Testdata("onyarn.py"), "sums", "shipped", "reads=" + s.Path("state/cluster.key"), "hog=1000", "await=/nowhere",
	})...)
	id := s.yarnID(submit)
	contains(t, s.printed(id, "exceeding physical memory limits"), "sums "+pythonSums, shippedWords, "reads False False")
	s.Stoker("kill", id).Exits(0)
	equal(t, "owner", s.outcome(id, events.DriverKilled).Driver.User, "ann")
	contains(t, s.Stoker("explain", id).Exits(0), "--conf spark.executor.memoryOverhead=768m", "reduceByKey at")

	var built []string
	s.await("the user's archive", func() bool {
		built, _ = filepath.Glob(s.Path("state/work/1/home-*/.cache/stoker/archives/*/driver.jsa"))
		return len(built) == 1
	})
	next := s.sparkSubmit(s.spark, "--deploy-mode", "cluster", "-c", "spark.yarn.maxAppAttempts=1", "archive.py")
	s.printed(s.yarnID(next), built[0]+"\n")
}
