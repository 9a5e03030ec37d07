# The only job that meets the real Hub. It runs the code of the kernels in scripts/live-kernels.txt,
# so it gets no secret, and keeps no credentials.
name: Live

on:
  schedule:
    - cron: "43 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  live:
    strategy:
      fail-fast: false
      matrix:
        options: ["", --cuda]
    # A runner with a GPU also launches the CUDA builds.
    runs-on: ${{ vars.LIVE_RUNNER || 'ubuntu-24.04' }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Compare the verdicts with what happens
        shell: bash
        run: ./dev live ${{ matrix.options }} https://huggingface.co | tee "$GITHUB_STEP_SUMMARY"
