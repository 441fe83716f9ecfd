name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: | # the last is the default, and the first is Colab's
            3.13
            3.15
          cache: pip
      - uses: actions/setup-node@v6
        with:
          node-version: 26
      - run: .ci/run

  elsewhere: # the README's steps without make; code is not confined here
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    env:
      CI: "" # so that browser tests are skipped where Chromium is not on PATH
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
          cache: pip
      - run: pip install -c constraints.txt -e ".[dev]"
      - run: jupyter-book build .
      - run: optlab demo
      - run: pytest -n auto --dist loadfile
