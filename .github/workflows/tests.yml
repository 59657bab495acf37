# The README's test command, on each system. .ci/run does far more, on Debian alone.
name: Tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, macos-latest, windows-latest]  # macos-latest is Apple silicon
    runs-on: ${{ matrix.system }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      # GitHub sets CI, under which a test that lacks PyTorch or another oracle fails, not skips.
      - run: env -u CI python run.py tests
        shell: bash
