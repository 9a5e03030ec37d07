# An example for a project's repository: copy it to .github/workflows/ there.
#
# It needs the variables KHUB_TARBALL_URL and KHUB_TARBALL_SHA256, for a tarball that
# `./dev package` made, and the setting that lets Actions create pull requests.
name: Update the kernels

on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions:
  contents: write
  pull-requests: write

jobs:
  update:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - name: Install khub
        env:
          URL: ${{ vars.KHUB_TARBALL_URL }}
          SHA256: ${{ vars.KHUB_TARBALL_SHA256 }}
        run: |
          curl --fail --location --output /tmp/khub.tar.gz "$URL"
          echo "$SHA256  /tmp/khub.tar.gz" | sha256sum --check
          sudo tar --extract --file /tmp/khub.tar.gz --directory /usr/local --strip-components 1
      - name: See what is new
        shell: bash
        # Indented, so that publishers' text is shown as text.
        run: khub outdated | sed 's/^/    /' | tee "$RUNNER_TEMP/body.md"
      - name: Move the pins
        run: khub update
      - name: Open or renew the pull request
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          if git diff --quiet; then exit 0; fi
          git switch --force-create update-kernels
          git -c user.name='github-actions[bot]' \
              -c user.email='github-actions[bot]@users.noreply.github.com' \
              commit --all --message 'Update the kernels'
          git push --force origin update-kernels
          gh pr create --title 'Update the kernels' --body-file "$RUNNER_TEMP/body.md" ||
            gh pr edit --body-file "$RUNNER_TEMP/body.md"
