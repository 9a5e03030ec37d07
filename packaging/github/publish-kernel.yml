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
    strategy:
      matrix:
        # Jobs may publish at the same time: each keeps the others' variants.
        machine: [x86_64, aarch64]
    env:
      MACHINE: ${{ matrix.machine }}
    steps:
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/checkout@v4
      - name: Install khub
        env:
          URL: ${{ vars.KHUB_TARBALL_URL }}
          SHA256: ${{ vars.KHUB_TARBALL_SHA256 }}
        run: |
          curl --fail --location --output /tmp/khub.tar.gz "$URL"
          echo "$SHA256  /tmp/khub.tar.gz" | sha256sum --check
          sudo tar --extract --file /tmp/khub.tar.gz --directory /usr/local --strip-components 1
      - run: khub build --release --variant "*-$MACHINE-linux"
      - run: khub publish
        env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
