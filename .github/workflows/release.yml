name: Release

on:
  push:
    tags: ["v*"]

jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable && rustup default stable
      - run: python3 -m venv .venv && .venv/bin/pip install 'maturin[zig]' && echo "$PWD/.venv/bin" >> "$GITHUB_PATH"
      - run: packaging/build.sh dist
      - run: tar xzf dist/*.tar.gz selkie && ./selkie test tests/lua/files_test.lua tests/lua/session_test.lua
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist/*

  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum selkie-* > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes selkie-* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
