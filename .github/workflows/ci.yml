# Runs the stages of .ci/run, each as a job, on the Debian that its package names come from.
# The stages `containers` and `bare` are left out, since they need a Docker Engine of their own.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  stage:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    container:
      image: python:3.11-bookworm
      # The stages make namespaces and mount file systems.
      options: --privileged --init --shm-size 2g
    strategy:
      fail-fast: false
      matrix:
        stage: [lint, tests, slow, sanitizers, mpich4, openmpi, posix, compiled, macos, nfs, slurm, cross]
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the tests run earlier releases from the history
      - run: git config --global safe.directory "$PWD"
      - run: .ci/run ${{ matrix.stage }}
