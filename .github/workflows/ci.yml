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
    container:
      image: debian:12
      # A test makes a mount of its own.
      options: --privileged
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

  ubuntu:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-22.04, ubuntu-24.04]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 90
    env:
      CCACHE_DIR: /tmp/ccache
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Allow the namespaces that the tests make
        run: sudo sysctl --ignore kernel.apparmor_restrict_unprivileged_userns=0
      - run: ./dev demo
      - run: ./dev test

  package:
    if: startsWith(github.ref, 'refs/tags/')
    needs: [test, sanitize]
    runs-on: ubuntu-latest
    container:
      image: debian:12
      # The tests enter a root of their own, and register qemu there.
      options: --privileged
    timeout-minutes: 120
    steps:
      - name: Install what the checkout and micromamba's set-up need
        run: |
          apt-get update && apt-get install -y bzip2 ca-certificates git
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: ./dev package --all
      - run: KHUB_DIST=build/dist ./dev test --full tests/packages
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: build/dist/

  release:
    needs: package
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: packages
      - run: sha256sum --check SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --generate-notes ./*
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
