name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

env:
  CCACHE_DIR: /var/cache/ccache

jobs:
  test:
    runs-on: ubuntu-latest
    container: debian:12
    timeout-minutes: 90
    steps:
      - name: Install git, which the checkout and the linter need
        run: |
          apt-get update && apt-get install -y ca-certificates git
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: ${{ env.CCACHE_DIR }}
          key: ccache-${{ runner.arch }}-${{ github.sha }}
          restore-keys: ccache-${{ runner.arch }}-
      - run: .ci/run

  sanitize:
    runs-on: ubuntu-latest
    container: debian:12
    timeout-minutes: 90
    steps:
      - name: Install git, which the checkout needs
        run: apt-get update && apt-get install -y ca-certificates git
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: ${{ env.CCACHE_DIR }}
          key: sanitize-${{ runner.arch }}-${{ github.sha }}
          restore-keys: sanitize-${{ runner.arch }}-
      - run: ./dev sanitize
      - run: ./dev fuzz 10

  package:
    if: startsWith(github.ref, 'refs/tags/')
    needs: [test, sanitize]
    runs-on: ubuntu-latest
    container: debian:12
    timeout-minutes: 90
    steps:
      - name: Install git, which the checkout and the tests need
        run: |
          apt-get update && apt-get install -y ca-certificates git
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
      - run: ./dev test --full tests/e2e/test_packages.py
      - run: ./dev package
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: build/dist/
