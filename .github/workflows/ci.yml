name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true
jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    # The tests need Debian 12's tools, and make namespaces and mounts of their own.
    container:
      image: debian:12
      options: --privileged --init --shm-size 4g
    steps:
      - name: Install what checking out and micromamba need
        run: apt-get update && apt-get install -y --no-install-recommends bzip2 ca-certificates git
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
      - name: Let the kernel write cores beside their processes, and let git read the checkout
        run: |
          echo core >/proc/sys/kernel/core_pattern
          git config --global --add safe.directory '*'
      - run: .ci/run
