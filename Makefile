# Each target installs what it needs and is missing, and says so first.
#   make run        a three-node cluster on this machine, with a queue named demo
#   make examples   sends and receives through that cluster with each SDK
#   make drill      two regions on this machine, and a drill of each kind with its report
#   make build      an optimised build/raftbus
#   make package    a Debian package, in build/package
#   make test       every test, against a build with AddressSanitizer and UBSan, and some with ThreadSanitizer
#   make test-long  the tests that take minutes; one installs and removes the package
#   make lint       formatters, linters and type checkers; `make format` rewrites the files
#   make simulate   10,000 seeds of the simulator
#   make jepsen     real clusters under every fault, for about 45 minutes; JEPSEN=--help lists the options
#   make fuzz       ten minutes of libFuzzer for each parser; FUZZ="--seconds 60 filters" chooses
#   make bench      speed beside RabbitMQ, scale, and what features cost; BENCH=--help lists the options

SHELL := bash
MAKEFLAGS += --no-print-directory
.DELETE_ON_ERROR:
.NOTPARALLEL:

CHECKED := build/checked
THREADED := build/threaded
VENV := build/venv
BENCH_VENV := build/bench-venv
NPM := node_modules/.package-lock.json
JAVA := build/java
SPRING := build/spring
DEBIAN := build/debian
JOBS := $(shell nproc)
# Most SDK tests wait for a lock or an election, so more of them run at once than there are cores.
SDK_JOBS := 4

export PATH := $(CURDIR)/$(VENV)/bin:$(CURDIR)/node_modules/.bin:$(CURDIR)/build/node/bin:$(CURDIR)/build/go/bin:$(PATH)
export UBSAN_OPTIONS := print_stacktrace=1

CMAKE := cmake -S . -G Ninja --log-level=WARNING
OPTIMISED := $(CMAKE) -B build -DCMAKE_BUILD_TYPE=RelWithDebInfo
GO_MODULES := bench/sdk examples/go jepsen tests/sdk/go
JAVA_SOURCES := $(wildcard examples/java/*.java tests/sdk/java/*.java)
SPRING_SOURCES := $(wildcard tests/sdk/spring/*.java)
# These programs run too briefly for the optimising compiler to repay its CPU.
JVM := java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC
JAVA_FORMAT := $(JVM) -jar $(JAVA)/google-java-format.jar
SHELL_SCRIPTS = $(shell git grep -lE '^\#!/usr/bin/env bash')

.PHONY: build run examples drill test test-c test-python test-javascript test-go test-java test-threads checked configure-checked go \
	package test-console test-deploy test-jepsen test-long lint lint-c lint-scripts format simulate jepsen fuzz bench clean

build:
	@tools/install-packages build
	$(OPTIMISED) -DRAFTBUS_TESTS=OFF
	cmake --build build --target raftbus generated

package: build
	@tools/install-packages package
	rm -rf build/package
	cpack --config build/CPackConfig.cmake -B build/package

run: build
	build/raftbus dev --nodes 3 --queue demo

examples: $(VENV)/installed $(NPM) go $(JAVA)/installed
	@tools/run-examples

drill: build
	@tools/run-drills build/raftbus build/drill

# Tests. An SDK has a folder in tests/sdk and a target here.

test: test-c test-python test-javascript test-go test-java test-console test-deploy test-jepsen test-threads

configure-checked:
	@tools/install-packages test
	$(CMAKE) -B $(CHECKED) -DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS="-O1 -g1" -DRAFTBUS_TESTS=ON -DRAFTBUS_WERROR=ON \
		-DRAFTBUS_SANITIZE=address,undefined

checked: configure-checked
	cmake --build $(CHECKED)

test-c: checked
	ctest --test-dir $(CHECKED) --parallel $(JOBS) --output-on-failure --no-tests=error

test-python test-javascript test-go test-java test-console test-deploy test-jepsen test-long: export RAFTBUS_BINARY := $(CURDIR)/$(CHECKED)/raftbus
test-python test-threads test-long: export RAFTBUS_LOAD := $(CURDIR)/$(CHECKED)/bench/amqp_load

test-python: checked $(VENV)/installed $(NPM) go $(JAVA)/compiled $(SPRING)/compiled
	pytest --numprocesses $(SDK_JOBS) --dist worksteal $(PYTEST)

# GCC 12's ThreadSanitizer cannot start under the address randomisation of newer kernels.
test-threads: checked $(VENV)/installed $(NPM)
	$(CMAKE) -B $(THREADED) -DCMAKE_BUILD_TYPE=Debug -DRAFTBUS_SANITIZE=thread
	cmake --build $(THREADED) --target raftbus
	RAFTBUS_BINARY=$(THREADED)/raftbus TSAN_OPTIONS=suppressions=$(CURDIR)/tests/threads.supp \
		setarch --addr-no-randomize pytest --numprocesses $(SDK_JOBS) -m threads $(PYTEST)

test-javascript: checked $(NPM)
	node --test --test-concurrency=$(SDK_JOBS) --test-timeout=240000 --test-reporter=spec tests/sdk/javascript/*.test.js

test-console: checked $(VENV)/installed $(NPM)
	@tools/install-packages browser
	node --test --test-timeout=480000 --test-reporter=spec tests/console/*.test.js

test-go: checked $(VENV)/installed $(NPM) go
	go test -C tests/sdk/go -count=1 -parallel=16 $(GOTEST)

test-java: checked $(VENV)/installed $(NPM) $(JAVA)/compiled
	$(JVM) -cp '$(JAVA)/classes:$(JAVA)/lib/*:tests/sdk/java' org.junit.platform.console.ConsoleLauncher execute \
		--disable-banner --fail-if-no-tests --scan-classpath $(JAVA)/classes $(JUNIT)

test-deploy: export PATH := $(CURDIR)/$(DEBIAN)/usr/bin:$(CURDIR)/$(DEBIAN)/usr/sbin:$(PATH)
test-deploy: checked $(VENV)/installed $(NPM) go $(JAVA)/compiled $(DEBIAN)/unpacked
	@tools/install-packages deploy
	pytest tests/deploy $(PYTEST)

test-jepsen: checked go
	@tools/install-packages jepsen
	go test -C jepsen -count=1 -parallel=8 ./... $(GOTEST)

test-long: checked $(VENV)/installed $(NPM) build/containers/bin/kubectl
	@tools/install-packages deploy
	@tools/install-packages browser
	node --test --test-timeout=900000 --test-reporter=spec tests/sdk/javascript/*.long.js tests/console/*.long.js
	pytest -m long tests/sdk/python tests/deploy $(PYTEST)

$(DEBIAN)/unpacked:
	@tools/unpack-packages $(@D) haproxy prometheus
	@touch $@

build/containers/bin/kubectl:
	@tools/install-conda build/containers docker-compose kubernetes-client

$(VENV)/installed: tools/requirements.txt
$(BENCH_VENV)/installed: bench/requirements.txt
$(VENV)/installed $(BENCH_VENV)/installed:
	@tools/install-packages python
	@echo "Installing from PyPI into $(@D): the packages in $^"
	@rm -rf $(@D)
	@python3 -m venv $(@D)
	@$(@D)/bin/pip install --quiet --no-deps --requirement $^
	@touch $@

$(NPM): package-lock.json
	@tools/install-node build/node
	@echo "Installing from npm into node_modules: the packages in $<"
	@npm ci --loglevel=error

go:
	@tools/install-go build/go

$(JAVA)/installed: tests/sdk/java/pom.xml
$(SPRING)/installed: tests/sdk/spring/pom.xml
$(JAVA)/installed $(SPRING)/installed:
	@tools/install-packages java
	@echo "Installing from Maven Central into $(@D): the packages in $^"
	@rm -rf $(@D)
	@mvn --batch-mode --quiet --strict-checksums --file $^ -Dinto=$(CURDIR)/$(@D) validate
	@touch $@

# The compiler is also the linter. `classfile` would report annotations that the SDK's own jars lack.
$(JAVA)/compiled: $(JAVA)/installed $(JAVA_SOURCES)
$(SPRING)/compiled: $(SPRING)/installed $(SPRING_SOURCES)
$(JAVA)/compiled $(SPRING)/compiled:
	@rm -rf $(@D)/classes
	javac --release 17 -encoding UTF-8 -proc:none -Xlint:all,-classfile -Werror -cp '$(@D)/lib/*' -d $(@D)/classes \
		$(filter %.java,$^)
	@touch $@

# Style

lint: lint-scripts lint-c

lint-c: configure-checked
	@tools/install-packages lint
	tools/lint-c $(CHECKED)

lint-scripts: $(VENV)/installed $(NPM) go $(JAVA)/compiled
	@tools/install-packages lint
	shellcheck $(SHELL_SCRIPTS)
	ruff format --check
	ruff check
	mypy
	prettier --check '**/*.js' 'broker/**/*.{css,html,json}' '*.json'
	eslint --max-warnings 0
	tsc
	tsc --project broker/console
	! gofmt -l $(GO_MODULES) 2>&1 | grep .
	for module in $(GO_MODULES); do go vet -C $$module ./... || exit; done
	$(JAVA_FORMAT) --dry-run --set-exit-if-changed $(JAVA_SOURCES) $(SPRING_SOURCES)

format: $(VENV)/installed $(NPM) go $(JAVA)/installed
	@tools/install-packages lint
	git ls-files -z --cached --others --exclude-standard '*.c' '*.h' | xargs -0 clang-format-19 -i
	ruff check --select I --fix
	ruff format
	prettier --write --log-level warn '**/*.js' 'broker/**/*.{css,html,json}' '*.json'
	gofmt -w $(GO_MODULES)
	$(JAVA_FORMAT) --replace $(JAVA_SOURCES) $(SPRING_SOURCES)

# The long work

simulate:
	@tools/install-packages test
	$(OPTIMISED) -DRAFTBUS_TESTS=ON
	cmake --build build --target simulator
	build/tests/simulator --seeds 10000
	build/tests/simulator --backups --seeds 10000
	build/tests/simulator --features --seeds 10000
	build/tests/simulator --regions --seeds 10000

jepsen:
	jepsen/prove
	jepsen/run matrix --out build/jepsen/matrix $(JEPSEN)

fuzz:
	@tools/install-packages fuzz
	$(CMAKE) -B build/fuzz -DCMAKE_C_COMPILER=clang-19 -DCMAKE_C_FLAGS='-O1 -gline-tables-only' -DRAFTBUS_TESTS=ON \
		-DRAFTBUS_FUZZ=ON -DRAFTBUS_SANITIZE=address,undefined
	cmake --build build/fuzz --target fuzzer
	tests/fuzz/run build/fuzz/tests/fuzz/fuzzer $(FUZZ)

bench: export PATH := $(CURDIR)/$(DEBIAN)/usr/sbin:$(PATH)
bench: $(BENCH_VENV)/installed go $(DEBIAN)/unpacked
	@tools/install-packages bench
	$(OPTIMISED) -DRAFTBUS_TESTS=ON
	cmake --build build --target raftbus amqp_load
	go build -C bench/sdk -o $(CURDIR)/build/bench/sdk_load
	RAFTBUS_BINARY=build/raftbus RAFTBUS_LOAD=build/bench/amqp_load RAFTBUS_SDK_LOAD=build/bench/sdk_load \
		PYTHONPATH=tests/sdk/python $(BENCH_VENV)/bin/python bench/main.py $(BENCH)

clean:
	rm -rf build node_modules
