name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        # The Linux binaries are static, so the image's C library sets no lower limit.
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-node@v6
        with: {node-version: 22, package-manager-cache: false}
      - uses: actions/setup-python@v6
        with: {python-version: "3.13"}
      - run: make test dist TAG="$GITHUB_REF_NAME"
      - run: make test-install DIST=target/dist WAYS="wheel npm archive"
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.runner }}
          path: target/dist

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v6
      - uses: actions/download-artifact@v7
        with: {path: dist, merge-multiple: true}
      # By this the action tells that the release was built from its own source.
      - run: tools/action.sh digest > dist/source-digest.txt
      - run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
