# An example for a kernel's repository: copy it to .github/workflows/ there.
#
# It needs the variables KHUB_TARBALL_URL and KHUB_TARBALL_SHA256, for a tarball that
# `./dev package` made, and the secret HF_TOKEN. `build.toml` names the repository to publish to.
name: Publish the kernel

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  publish:
    runs-on: ubuntu-latest
    container: debian:12
    strategy:
      matrix:
        # Jobs may publish at the same time: each keeps the others' variants.
        framework: ["torch==2.12.*", "torch==2.13.*"]
    steps:
      - name: Install the tools
        run: |
          apt-get update
          apt-get install -y ca-certificates curl g++ git ninja-build python3-dev python3-venv
      - uses: actions/checkout@v4
      - name: Install khub
        env:
          URL: ${{ vars.KHUB_TARBALL_URL }}
          SHA256: ${{ vars.KHUB_TARBALL_SHA256 }}
        run: |
          curl --fail --location --output /tmp/khub.tar.gz "$URL"
          echo "$SHA256  /tmp/khub.tar.gz" | sha256sum --check
          tar --extract --file /tmp/khub.tar.gz --directory /usr/local --strip-components 1
      - name: Install the framework
        env:
          FRAMEWORK: ${{ matrix.framework }}
        run: python3 -m venv .venv && .venv/bin/pip install "$FRAMEWORK" numpy
      - run: khub build --backend cpu
      - run: khub publish
        env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
