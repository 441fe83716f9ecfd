# Runs CI on the newest release of each library, so that a break shows here before users meet it.
name: Unlocked versions

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    env:
      CONSTRAINTS: ""
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: | # the last is the default, and the first is Colab's
            3.13
            3.15
      - uses: actions/setup-node@v6
        with:
          node-version: 26
      - run: .ci/run
