# Every target makes its virtual environment and installs what it needs. Bare `make` lists them.
#
#   make test VENV=.venv-openmpi MPI=openmpi    another MPI's wheel, in an environment of its own
#   make test-on-mpich4                         the MPI tests and the main job on one of LIBRARIES
#   make test MPI=                              the system's MPI
#   make test-mpi TEST_JOBS="5:1 2:0"           on 5 ranks with the shared window, and 2 without
#   make run RANKS=2 ARGS="field.npy -o smooth.npy"
#   make cluster NODES=3 SCRIPT=job.py DATA=.   in containers; needs only Docker (docs/containers.md)
#   make test-sanitized TESTS=tests/kernels     under ASan and UBSan; needs clang
#   make fuzz FUZZ_SECONDS=1200 FUZZ_SEED=7     the same, shared between the harnesses of tests/fuzz
#   make test-bare                              run and test in a container with only the README's needs
#   make test-slurm                             on a real Slurm with two nodes; needs root and apt
#   make coverage                               of all ranks and subprocesses; needs gcc
#   make wheels WHEEL_PYTHONS=/opt/bin/python3  into dist/; by default for each python3.N on the PATH
#   make test-oldest test-newest                on the versions that are claimed; needs micromamba

PYTHON ?= python3
VENV ?= .venv
MPI ?= mpich
RANKS ?= 4
TEST_JOBS ?=
TEST_WORKERS ?= auto
JOB_SECONDS ?= 600
ARGS ?=
PYTEST_ARGS ?=
TESTS ?= tests/kernels tests/arena tests/memory tests/native tests/selections tests/codec tests/files tests/buffer tests/fuzz
BARE_USER ?= user
FUZZ_SECONDS ?= 60
# 0 draws a seed, which the fuzzer prints.
FUZZ_SEED ?= 0
# The names of some harnesses, and libFuzzer's options.
FUZZ_ARGS ?=

BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --no-compile
MPIEXEC ?= $(if $(MPI),$(BIN)/)mpiexec
MPJPY := $(BIN)/python -m mpjpy_launch
ROOTS := mpjpy transports launch
COMPILED := $(shell find $(ROOTS) -name '*.pyx' -o -name '*.px[di]' -o -name '*.[ch]')
STUBBED := $(subst /,.,$(patsubst transports/%,%,$(basename $(filter %.pyx,$(COMPILED)))))

# The extensions are built in place and link no MPI, so environments of one Python share them.
BUILT := build/extensions-$(shell $(PYTHON) -c \
	"import sysconfig; print(sysconfig.get_config_var('SOABI'))" 2>/dev/null)

# A copy of the sources with sanitized extensions, and a Python that imports it. ASan's runtime must
# be loaded first, and sees small objects only if they come from malloc.
SANITIZED := $(CURDIR)/build/sanitized
SANITIZED_PYTHON = env PYTHONSAFEPATH=1 PYTHONMALLOC=malloc \
	PYTHONPATH=$(SANITIZED):$(SANITIZED)/transports:$(SANITIZED)/launch:$(CURDIR)/tests:$(CURDIR)/tests/support \
	LD_PRELOAD=$$($(BIN)/python -c "import atheris; print(atheris.path())")/asan_with_fuzzer.so \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
	UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1 \
	$(BIN)/python

# Open MPI refuses containers and small machines without these; other MPIs ignore them.
export OMPI_ALLOW_RUN_AS_ROOT := 1
export OMPI_ALLOW_RUN_AS_ROOT_CONFIRM := 1
export OMPI_MCA_rmaps_base_oversubscribe := 1
export PRTE_MCA_rmaps_default_mapping_policy := :oversubscribe

# pip compiles nothing, so without bytecode each rank would compile NumPy again as it starts.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help format soak run bench testable test test-slow test-all test-serial test-jobs test-mpi lint clean
.PHONY: sanitized test-sanitized fuzz test-cross test-slurm test-nfs test-petsc test-mpi4py test-library test-posix macos
.PHONY: test-compiled test-in-compilers coverage coverage-build coverage-test coverage-report
.PHONY: cluster cluster-base cluster-test-image test-cluster bare-image test-bare
ifndef SIDE_BY_SIDE
.NOTPARALLEL:
endif
SIDE_BY_SIDE_MAKE = $(MAKE) --no-print-directory --jobs 2 SIDE_BY_SIDE=1

# A line "## target: text" describes a target.
help:
	@sed -n 's/^## //p' Makefile | awk -F ': ' '{ printf "  make %-18s %s\n", $$1, $$2 }'

## run: the main job on 4 ranks
run: $(BUILT) $(VENV)/installed
	$(MPJPY) run -n $(RANKS) -m mpjpy.app $(ARGS)

## bench: the benchmarks
bench: $(BUILT) $(VENV)/installed
	$(MPJPY) bench $(ARGS)

# The script reads NODES, DATA and the rest from the environment, where make puts its command line.
## cluster: a job in containers; needs Docker
cluster:
	$(if $(findstring command,$(origin RANKS)),$(error make cluster takes NODES and RANKS_PER_NODE, not RANKS))
	@exec docker/cluster.sh $(ARGS)

cluster-base:
	docker/base.sh mpjpy-base

# Each test target chooses its tests by their markers, and its MPI jobs as RANKS:WINDOW.
SERIAL_TESTS = not mpi
MPI_TESTS = mpi
JOBS = 2:1 2:0 3:1 3:0 4:1 4:0
DEPTH =
# The threads of NumPy's BLAS would spin in every process that starts.
PYTEST = env OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -rfEs $(DEPTH)
# A file stays with one worker, so its fixtures are made once.
WORKERS = --numprocesses $(TEST_WORKERS) --dist loadfile --no-loadscope-reorder

## test: the quick tests, serial and on MPI ranks
test: SERIAL_TESTS = not mpi and not slow
test: MPI_TESTS = mpi and not slow
test: JOBS = 3:1 2:0
test: DEPTH = --hypothesis-profile=few
test: test-serial test-mpi

## test-slow: the tests that `make test` leaves out as slow
test-slow: SERIAL_TESTS = not mpi and (slow or hypothesis)
test-slow: JOBS = 4:1
test-slow: test-serial test-mpi

## test-all: every test, on every MPI, guest and cluster
test-all: DEPTH = --heavy
test-all: test-serial test-mpi
	+$(MAKE) --no-print-directory --keep-going $(LIBRARIES:%=test-on-%) test-posix test-petsc test-mpi4py macos
	+$(MAKE) --no-print-directory test-compiled DEPTH=--heavy
	+$(SIDE_BY_SIDE_MAKE) --keep-going --output-sync=target test-cross test-cluster test-slurm test-nfs \
		PYTEST_ARGS="--heavy $(subst ",\",$(PYTEST_ARGS))"

# pip installs while the compiler runs.
testable:
	+@$(SIDE_BY_SIDE_MAKE) --silent $(BUILT) $(VENV)/installed-test

test-serial: testable
	$(PYTEST) $(WORKERS) -m "$(SERIAL_TESTS)" $(PYTEST_ARGS)

test-jobs: testable
	$(PYTEST) $(WORKERS) -m job $(PYTEST_ARGS)

test-mpi: testable
	@set -e; for job in $(or $(TEST_JOBS),$(JOBS)); do \
		echo "== $${job%:*} ranks, MPJPY_WINDOW=$${job#*:}"; \
		MPJPY_WINDOW=$${job#*:} MPIEXEC_TIMEOUT=$(JOB_SECONDS) OMPI_MCA_mpi_yield_when_idle=1 \
			$(MPIEXEC) -n $${job%:*} $(PYTEST) --with-mpi -m "$(MPI_TESTS)" $(PYTEST_ARGS); \
	done

# The MPIs that clusters have. Debian's need its packages mpich and openmpi-bin.
LIBRARIES = mpich4 mpich3 intel debian-mpich debian-openmpi
USE_mpich4 = VENV=.venv-mpich4 MPI=mpich==4.2.3
USE_mpich3 = VENV=.venv-mpich3 MPI=mpich==3.4.3.post1
USE_intel = VENV=.venv-intel MPI=impi-rt
USE_debian-mpich = VENV=.venv-debian-mpich MPI= MPIEXEC=mpiexec.mpich \
	LD_LIBRARY_PATH=$(CURDIR)/.venv-debian-mpich/lib
USE_debian-openmpi = VENV=.venv-debian-openmpi MPI= MPIEXEC=mpiexec.openmpi MPI4PY_LIBMPI=libmpi.so.40

# Debian gives this library another name than the one that mpi4py's wheels look for.
test-on-debian-mpich: .venv-debian-mpich/lib/libmpi.so.12
.venv-debian-mpich/lib/libmpi.so.12:
	$(call need,command -v mpiexec.mpich,Debian's MPICH for this test,mpich)
	mkdir -p $(@D)
	ln -sf /usr/lib/*/libmpich.so.12 $@

## test-on-NAME: the MPI tests on mpich4, mpich3, intel, debian-mpich or debian-openmpi
$(LIBRARIES:%=test-on-%): test-on-%:
	+$(MAKE) --no-print-directory $(USE_$*) test-library

test-library: MPI_TESTS = mpi and not slow
test-library: JOBS = 3:1 2:0
test-library: DEPTH = --hypothesis-profile=few
test-library: test-mpi
	$(MPJPY) doctor
	MPIEXEC_TIMEOUT=$(JOB_SECONDS) $(MPJPY) run -n $(RANKS) -m mpjpy.app

## test-posix: the MPI tests and the main job without what only Linux has
test-posix:
	+_MPJPY_POSIX=1 $(MAKE) --no-print-directory test-library TEST_JOBS=3:1

## macos: compile the extensions for macOS on Apple's processors, into build/macos
macos: $(BUILT) $(VENV)/installed-macos
	cd tests && $(abspath $(BIN))/python -m cross.macos

$(VENV)/installed-macos: | $(VENV)/installed-build
	$(PIP) ziglang
	touch $@

# The guests stay in build/guests. OTHER_MPI_PYTHON names the Python of another MPI's environment.
## test-cross: on emulated processors; needs root
test-cross: $(BUILT) $(VENV)/installed-test
	$(BIN)/python tests/cross/guests.py
	$(BIN)/python -m pytest -q -rfEsP tests/cross/test_*.py $(PYTEST_ARGS)

build/slurm: tests/slurm/unpack.sh
	$< $@

# Where apt cannot fetch Slurm, the tests skip and say so.
## test-slurm: on a real Slurm; needs root
test-slurm: $(BUILT) $(VENV)/installed-test
	-@$(MAKE) --silent build/slurm
	$(BIN)/python -m pytest -q -rfEs tests/slurm/test_*.py $(PYTEST_ARGS)

build/nfs: tests/nfs/unpack.sh
	$< $@

# Where apt cannot fetch user-mode Linux, the test skips and says so.
## test-nfs: on two clients of a real NFS server; needs root on x86-64
test-nfs: $(BUILT) $(VENV)/installed-test
	-@$(MAKE) --silent build/nfs
	$(BIN)/python -m pytest -q -rfEs tests/nfs/test_*.py $(PYTEST_ARGS)

# It has the same version of Python, so it can load the extensions that are built in place.
build/petsc:
	micromamba create --quiet --yes --prefix $(CURDIR)/$@ --override-channels -c conda-forge \
		python=$(call sysconfig,get_python_version()) petsc4py mpi4py mpich msgpack-python 'h5py=*=mpi_mpich*'

# Without micromamba, the tests skip and say so.
## test-petsc: beside the real petsc4py; needs micromamba
test-petsc: $(BUILT) $(VENV)/installed-test
	-@$(MAKE) --silent build/petsc
	$(BIN)/python -m pytest -q -rfEs tests/petsc/test_*.py $(PYTEST_ARGS)

COMPILER_TESTS = tests/compiled tests/device/test_array_api.py tests/selections/test_meaning.py \
	tests/files/test_foreign_files.py tests/test_interface.py \
	'tests/test_manual.py::test_a_page_runs_as_one_program_on_two_ranks[compiled.md]'

# numba and JAX are large, so they get an environment of their own. The tests skip without them.
## test-compiled: inside numba and JAX
test-compiled: $(BUILT)
	+$(MAKE) --no-print-directory VENV=$(VENV)-compiled test-in-compilers

test-in-compilers: $(VENV)/installed-test-compiled
	$(PYTEST) $(WORKERS) --hypothesis-profile=few -m "not mpi" $(COMPILER_TESTS) $(PYTEST_ARGS)
	MPIEXEC_TIMEOUT=$(JOB_SECONDS) OMPI_MCA_mpi_yield_when_idle=1 $(MPIEXEC) -n 2 \
		$(PYTEST) --with-mpi -m mpi tests/compiled $(PYTEST_ARGS)

build/mpi4py: | $(VENV)/installed-test
	rm -rf $@.part
	$(BIN)/python -m pip download --quiet --no-deps --no-binary mpi4py --no-build-isolation --dest $@.part \
		mpi4py==$$($(BIN)/python -c "import mpi4py; print(mpi4py.__version__)")
	tar -x --strip-components 1 -f $@.part/*.tar.gz -C $@.part
	mv $@.part $@

# Its tests of spawning need a launcher's help, and those of the ABI fail on the wheels' MPIs.
## test-mpi4py: mpi4py's own tests, under --debug and --profile
test-mpi4py: $(BUILT) build/mpi4py
	cd build/mpi4py && MPIEXEC_TIMEOUT=$(JOB_SECONDS) $(abspath $(BIN))/python -m mpjpy_launch run -n 2 \
		--debug --profile test/main.py --no-builddir --quiet -e spawn -e dynproc -e mpiabi

# Needs no registry, and no virtual environment, so it can run beside other targets.
cluster-test-image: cluster-base
	BASE_IMAGE=mpjpy-base docker/build.sh

## test-cluster: in containers; needs Docker
test-cluster: $(BUILT) $(VENV)/installed-test cluster-test-image
	MAKEFLAGS= $(BIN)/python -m pytest -q -rfEs tests/cluster/test_*.py $(PYTEST_ARGS)

bare-image: cluster-base
	BASE_IMAGE=mpjpy-base docker/build.sh bare

# With Docker's defaults: its seccomp profile, and 64 MB of /dev/shm.
## test-bare: in a container that has only what the README lists; needs Docker
test-bare: bare-image
	docker run --rm --user root mpjpy-bare make run
	docker run --rm --user $(BARE_USER) --env PYTEST_ARGS --env TEST_JOBS \
		mpjpy-bare make run test

sanitized: $(VENV)/installed-fuzz
	mkdir -p $(SANITIZED)
	find $(ROOTS:%=$(SANITIZED)/%) -name '*.py' -delete 2>/dev/null || true
	tar -c --exclude '*.so' --exclude __pycache__ setup.py pyproject.toml README.md LICENSE \
		$(ROOTS) | tar -x -C $(SANITIZED)
	cd $(SANITIZED) && MPJPY_SANITIZE=1 $(abspath $(BIN))/python setup.py --quiet build_ext --inplace

# A sanitizer's report goes straight to the terminal, and would be lost if pytest captured that.
## test-sanitized: under ASan and UBSan; needs clang
test-sanitized: sanitized
	$(SANITIZED_PYTHON) -m pytest -q --capture=sys -m "not mpi and not job" $(TESTS) $(PYTEST_ARGS)

# The corpus and any failing input stay in build/fuzz.
## fuzz: the fuzzers; needs clang
fuzz: sanitized
	$(SANITIZED_PYTHON) -m fuzz.campaign build/fuzz $(FUZZ_SECONDS) $(FUZZ_SEED) $(FUZZ_ARGS)

# The tests run in a copy of the checkout, whose extensions count for gcov. Given these variables,
# coverage.py starts in every Python process.
COVERED := $(CURDIR)/build/coverage
# Inlined, the kernels' template would count once for each constant, with branches that cannot be.
COVERED_CFLAGS := -O0 -fwrapv --coverage -fprofile-update=atomic -Dalways_inline=unused
COMPILERS_INSTALLED := $(abspath $(VENV))-compiled/installed-test-compiled
COVERED_MAKE = $(MAKE) -C $(COVERED) -o testable -o $(COMPILERS_INSTALLED) \
	VENV=$(abspath $(VENV)) PYTEST_ARGS="--hypothesis-profile=few $(subst ",\",$(PYTEST_ARGS))"
COVERED_ENV = env COVERED_ROOT=$(COVERED) COVERAGE_PROCESS_START=$(COVERED)/pyproject.toml \
	PYTHONPATH=$(COVERED):$(COVERED)/transports:$(COVERED)/launch

## coverage: the coverage of Python, Cython and C
coverage: coverage-build coverage-test coverage-report

# MPI's Abort runs no exit hook and cannot be patched, so in the copy its arguments save the data.
coverage-build: $(VENV)/installed-test
	+$(MAKE) --no-print-directory VENV=$(abspath $(VENV))-compiled $(COMPILERS_INSTALLED)
	rm -rf $(COVERED)
	mkdir -p $(COVERED)
	tar -c --exclude '*.so' --exclude __pycache__ .ci \
		$(filter-out build dist %.egg-info $(VENV),$(wildcard *)) | tar -x -C $(COVERED)
	find $(ROOTS:%=$(COVERED)/%) -name '*.py' -exec sed -i \
		's/\.Abort(/&*__import__("coverage").Coverage.current().save() or (), /' {} +
	cd $(COVERED) && CC=gcc CFLAGS="$(COVERED_CFLAGS)" LDFLAGS=--coverage \
		$(abspath $(BIN))/python setup.py --quiet build_ext --inplace

# Only heavy tests run the benchmark's suites.
coverage-test:
	$(COVERED_ENV) $(COVERED_MAKE) test-serial
	$(COVERED_ENV) $(COVERED_MAKE) test-serial PYTEST_ARGS="--heavy -m heavy tests/launch"
	$(COVERED_ENV) $(COVERED_MAKE) test-mpi TEST_JOBS="3:1 2:0"
	$(COVERED_ENV) $(COVERED_MAKE) test-in-compilers VENV=$(abspath $(VENV))-compiled DEPTH=--heavy

coverage-report:
	cd $(COVERED) && $(abspath $(BIN))/python $(CURDIR)/tests/support/coverage_report.py

SOAK_SECONDS ?= 600
SOAK_SEED ?= 0

## soak: ten minutes of verified random messages
soak: $(BUILT) $(VENV)/installed
	@set -e; for window in 1 0; do \
		echo "== MPJPY_WINDOW=$$window"; \
		MPJPY_WINDOW=$$window MPIEXEC_TIMEOUT=$$(($(SOAK_SECONDS) + 120)) \
			$(MPJPY) run -n 4 tests/soak/storm.py $(SOAK_SECONDS) $(SOAK_SEED); \
	done

## format: format the Python files, and apply the fixes of ruff
format: $(VENV)/installed-dev
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

## lint: the linters and the type checker
lint: $(BUILT) $(VENV)/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	@PATH="$(abspath $(BIN)):$$PATH" cython-lint $(filter-out %.c %.h,$(COMPILED))
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml \
		--allowlist .ci/stubtest-allowlist $(STUBBED)
	$(BIN)/lint-imports

.PHONY: docs

# The reference is read from the sources and the stubs, so this compiles nothing.
## docs: the manual as a site, into build/site
docs: $(VENV)/installed-docs
	rm -rf build/pages
	mkdir -p build/pages
	tar -c --exclude __pycache__ *.md docs examples tests/buffer/*.java | tar -x -C build/pages
	PATH="$(abspath $(BIN)):$$PATH" zensical build --clean --strict

.PHONY: extensions wheels test-oldest test-newest

## extensions: compile in place
extensions: $(BUILT)

## wheels: the sdist and the wheels, into dist/
wheels: $(VENV)/installed-wheels
	@PATH="$(abspath $(BIN)):$$PATH" wheels/build.sh $(WHEEL_PYTHONS)

# This pip also runs under the newest Python, so it has to be recent.
$(VENV)/installed-wheels: | $(BIN)/pip
	$(PIP) --upgrade auditwheel build patchelf pip
	touch $@

## test-oldest: the quick tests on the oldest supported versions; needs micromamba
## test-newest: the same on the newest
test-oldest test-newest: test-%:
	+tests/packaging/versions.sh $*

## clean: remove what was built
clean:
	rm -rf build dist *.egg-info
	find $(ROOTS) -name '*.so' -delete

# $(call need,COMMAND,WHAT,PACKAGES) stops the build unless COMMAND succeeds.
need = @$(1) >/dev/null 2>&1 || { echo "mpjpy needs $(2)." \
	$(if $(3),"On Debian and Ubuntu: apt install $(3)") >&2; exit 1; }
sysconfig = $$($(PYTHON) -c "import sysconfig; print(sysconfig.$(1))")
COMPILER = $${CC:-$(call sysconfig,get_config_var('CC'))}

# pip comes last, so an environment that was left half made is made again.
$(BIN)/pip:
	$(call need,$(PYTHON) -c "import sys; sys.exit(sys.hexversion < 0x030B0000)",Python \
		3.11 or later; '$(PYTHON)' is older or missing; PYTHON names another)
	$(call need,$(PYTHON) -c "import ensurepip",Python's venv with pip,python3-venv)
	$(call need,echo '#include <stdio.h>' | $(COMPILER) -E -,the C compiler '$(COMPILER)' \
		and the C library's headers; CC names another compiler,gcc libc6-dev)
	$(call need,test -f "$(call sysconfig,get_path('include'))/Python.h",Python's headers,python3-dev)
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed-build: pyproject.toml | $(BIN)/pip
	$(BIN)/python -c "import tomllib; project = tomllib.load(open('$<', 'rb')); \
		print(*project['build-system']['requires'], sep='\n')" > $@.txt
	$(PIP) -r $@.txt
	touch $@

# Setuptools cannot tell which C files include a header.
$(BUILT): $(COMPILED) setup.py | $(VENV)/installed-build
	@echo "Compiling the extensions; the first time takes a few minutes"
	$(BIN)/python setup.py --quiet build_ext --inplace $(if $(filter %.c %.h,$?),--force)
	touch $@

# pip would compile everything again at each install, so it gets the project without its setup.py.
define install
	mkdir -p $(VENV)/project
	for name in pyproject.toml README.md LICENSE $(ROOTS); do \
		ln -sfn "$(CURDIR)/$$name" $(VENV)/project/$$name; done
	$(PIP) --no-build-isolation --editable "$(VENV)/project$(1)" $(MPI)
	touch $@
endef

$(VENV)/installed: $(VENV)/installed-build
	$(call install)

$(addprefix $(VENV)/installed-,test test-compiled dev docs fuzz): \
		$(VENV)/installed-%: $(VENV)/installed-build
	$(call install,[$*])
