name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0 # a test runs the first release
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Allow the user namespaces in which stand-ins run
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Pull the images that users get
        run: docker pull kindest/node:v1.34.3 && docker pull python:3.13-slim
      - run: .ci/run
  platforms:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - name: Allow the user namespaces in which stand-ins run
        if: runner.os == 'Linux'
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: make demo
      - run: make test
  library:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        kubernetes: ["1.31", "1.32", "1.33", "1.34", "1.35", "1.36", "1.37"]
    steps:
      - uses: actions/checkout@v6
      - uses: ./
        with:
          arguments: --kubernetes-version ${{ matrix.kubernetes }}
