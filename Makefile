CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/stoker
LINT_VERSION := 2.12.2
LINT := $(CACHE)/lint-$(LINT_VERSION)/bin/golangci-lint
TAGS := spark,chaos,browser,bench,install,deploy,upgrade,cgroup2,sharing,yarn,findings,python,releases
FUZZTIME := 10s
# Tests that the race detector would slow tenfold: the simulation, in which nothing is shared, 1,000 workers and 100,000 batches.
LARGE := PromisesHold|WhateverTheShapes|FailsWithoutFencing|AThousandWorkers|AHundredThousandBatches
# End-to-end tests that together cross every service, stoker map, a pipeline and a failover.
CROSS_SECTION := AJobOutlivesItsMaster|TheLossOfEachNode|RegistersAfterAFailover|LeavingWorkers|AKilledExecutorTakes
CROSS_SECTION := $(CROSS_SECTION)|MapRetries|RandomPipelines|TheConsoleShowsWork|RESTCallers|EveryServiceCanBeMonitored
ONLY := .
PREFIX := $(HOME)/.local
DIST := dist
PLATFORMS := linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

# As stoker submit builds programs, so that all share one build cache.
export CGO_ENABLED := 0
export GOFLAGS += -trimpath

.PHONY: build image install dist test-install demo test test-race test-spark test-sharing test-releases test-yarn test-findings test-chaos test-storm test-upgrade apidiff test-s3 test-python test-pyspark-env test-connect test-browser manifests test-manifests test-nomad-quick test-nomad test-k8s test-cgroup2 simulate fuzz lint bench

build: ## bin/stoker
	go build -o bin/stoker ./cmd/stoker

install: ## PREFIX/bin/stoker
	go build -o $(PREFIX)/bin/stoker ./cmd/stoker

dist: ## archives, .deb packages and checksums, in DIST
	scripts/dist.sh $(DIST) $(PLATFORMS)

image: ## dist/stoker.tar and dist/stoker-worker.tar, with no Docker; IMAGES=stoker builds just one
	deploy/image/build.sh $(IMAGES)

demo: build ## the ten most common words of the docs, counted by executor processes
	@bin/stoker submit --executor-cores 1 ./examples/wordcount README.md docs/*.md >bin/words.tsv
	@grep '^[[:alpha:]]' bin/words.tsv | sort -k 2,2nr | sed -n 1,10p

test: ## all that needs only Go; the race detector also needs a C compiler on Linux
	CGO_ENABLED=1 go test -vet off -race -p 3 -skip '$(LARGE)' ./...
	go test -vet off -run '$(LARGE)' ./services/master/... ./internal/spark/watch
	go test -C deploy/image/pack -vet off .

test-race: ## end-to-end tests in which stoker itself has the race detector; quick after make test, whose build it shares
	CGO_ENABLED=1 go test -vet off -race -parallel 4 -run '$(CROSS_SECTION)' ./e2e -race-binaries

test-spark: ## stock Spark 3.5, 4.0 and 4.1, installed if absent
	scripts/install-spark.sh
	go test -tags spark -p 1 -timeout 20m $$(scripts/tagged.sh spark)

test-sharing: ## preemption, idle reclaim and the autoscaler with stock Spark 3.5, 4.0 and 4.1, installed if absent
	scripts/install-spark.sh
	go test -tags spark,sharing -count 1 -timeout 20m $$(scripts/tagged.sh sharing)

test-releases: ## Spark 3.4, which has no built-in table, and a copy of 4.1 that calls itself 4.9; installed if absent
	scripts/install-spark.sh 3.4.1 3.5.5 4.1.2
	go test -tags spark,releases -count 1 -p 1 -timeout 20m $$(scripts/tagged.sh releases)

test-yarn: ## --master yarn with stock Spark 3.5, 4.0 and 4.1, installed if absent; needs Linux, root, iproute2 and nftables
	scripts/install-spark.sh
	go test -tags spark,yarn -count 1 -p 1 -timeout 30m $$(scripts/tagged.sh yarn)

test-findings: ## jobs with a defect each, before and after the advice of stoker explain; needs chromium and chromedriver on PATH
	scripts/install-spark.sh
	go test -tags spark,findings -count 1 -p 1 -timeout 30m $$(scripts/tagged.sh findings)

test-chaos: ## real faults in network namespaces; needs Linux, root, iproute2 and nftables
	go test -tags chaos -p 1 -timeout 20m $$(scripts/tagged.sh chaos)

test-storm: ## the same with 300 faults, and every feature on
	scripts/install-spark.sh 4.1.2
	go test -tags chaos -count 1 -v -timeout 2h ./e2e/chaos -faults 300

test-upgrade: ## a rolling upgrade from the latest release, under load; needs Linux and the clone's history
	scripts/install-spark.sh 4.1.2
	go test -tags upgrade -count 1 -timeout 20m ./e2e/upgrade
	go test -tags upgrade -count 1 ./e2e -run AGrowthGoesOn

apidiff: ## the exported API of both modules against the latest release's
	scripts/apidiff.sh

test-browser: ## the console in Chromium; needs chromium and chromedriver on PATH
	go test -tags browser $$(scripts/tagged.sh browser)

test-install: ## from an archive, a .deb and a clone of HEAD; needs Linux and dpkg
	go test -tags install -run TestInstall ./e2e

manifests: ## the Kustomize base, from the Helm chart
	scripts/install-orchestrators.sh api
	PATH=$(CACHE)/helm/bin:$$PATH scripts/render-manifests.sh

test-manifests: ## the chart and every overlay against a real API server, and the systemd units; needs Linux, root and systemd-analyze
	scripts/install-orchestrators.sh api
	go test -tags deploy ./e2e/deploy -count 1 -run 'Manifests|Units'

test-nomad-quick: ## deploy/nomad on three real clients; needs Linux and root
	scripts/install-orchestrators.sh nomad
	go test -tags deploy ./e2e/deploy -count 1 -run NomadJobs -v

test-nomad: test-nomad-quick ## also pools that follow demand, with stock Spark 4.1, installed if absent
	scripts/install-spark.sh 4.1.2
	go test -tags deploy ./e2e/deploy -count 1 -run NomadPools -v

test-k8s: ## deploy/k8s on a real node; needs Debian, root, cgroup v1 and mmdebstrap
	scripts/install-orchestrators.sh node
	REGISTRY= TAG= deploy/image/build.sh
	go test -tags deploy ./e2e/deploy -count 1 -run Kubernetes -v -timeout 45m

test-cgroup2: $(CACHE)/cgroup2/root.cpio ## cgroup v2 and the systemd units, in a guest; needs Debian on amd64, mmdebstrap, cpio and qemu-system-x86
	go test -tags cgroup2 ./e2e/cgroup2 -count 1 -v -timeout 20m -guest $(<D)

$(CACHE)/cgroup2/root.cpio: e2e/cgroup2/build-guest.sh
	$< $(@D)

test-s3: $(CACHE)/rclone/bin/rclone ## the module s3 against rclone's S3 server, installed if absent
	cd s3 && PATH=$(<D):$$PATH go test -tags s3 ./...

$(CACHE)/rclone/bin/rclone:
	micromamba create --yes --quiet --prefix $(CACHE)/rclone --override-channels --channel conda-forge rclone

test-python: $(CACHE)/uv/bin/uv ## Python environments, with uv, installed if absent; needs Linux and a python3 in /usr/bin
	PATH=$(<D):$$PATH go test -tags python ./e2e/python

test-pyspark-env: $(CACHE)/uv/bin/uv ## the same for the driver and executors of stock Spark 4.1, installed if absent
	scripts/install-spark.sh 4.1.2
	PATH=$(<D):$$PATH go test -tags spark,python ./e2e/spark -run APythonEnvironment

test-connect: $(CACHE)/uv/bin/uv ## Spark Connect with stock Spark 4.0 and 4.1, installed if absent
	scripts/install-spark.sh
	PATH=$(<D):$$PATH go test -tags spark,python ./e2e/spark -count 1 -run AConnect

$(CACHE)/uv/bin/uv:
	micromamba create --yes --quiet --prefix $(CACHE)/uv --override-channels --channel conda-forge uv

simulate: export GOGC := 1600
simulate: ## 100,000 seeds of the deterministic simulation
	go test ./services/master/internal/sim -run 'Promises|WhateverTheShapes' -seeds 100000 -timeout 1h -v

fuzz: ## every fuzz target for FUZZTIME
	@git grep -o '^func Fuzz[A-Za-z]*' -- '*_test.go' | while IFS=': ' read -r file _ name; do \
		go test ./$$(dirname $$file) -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 1x || exit 1; \
	done

lint: export GOGC := 400
lint: $(LINT) ## the type checker, for macOS too, and golangci-lint
	go build ./...
	go vet -tags $(TAGS) ./...
	GOOS=darwin GOARCH=arm64 go build -gcflags 'all=-N -l -dwarf=false' ./...
	$(LINT) run
	cd s3 && go vet -tags s3 ./... && $(LINT) run --build-tags s3
	cd deploy/image/pack && go vet . && $(LINT) run

$(LINT):
	micromamba create --yes --quiet --prefix $(CACHE)/lint-$(LINT_VERSION) --override-channels --channel conda-forge golangci-lint=$(LINT_VERSION)

bench: $(CACHE)/uv/bin/uv ## beside Spark, Ray, Dask and DuckDB, installed if absent; needs Linux. ONLY=Tasks picks by name
	scripts/install-spark.sh 4.1.2
	scripts/install-peers.sh
	PATH=$$PATH:$(<D) go test -tags bench ./bench -run '^$$' -bench '$(ONLY)' -benchtime 1x -timeout 0
