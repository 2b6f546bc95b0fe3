name: Release

on:
  push:
    tags: ["v*"]

jobs:
  build:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-latest, target: aarch64-apple-darwin }
          - { runner: macos-latest, target: x86_64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable && rustup default stable && rustup target add ${{ matrix.target }}
      - run: cargo build --locked --release --target ${{ matrix.target }}
      - run: target/${{ matrix.target }}/release/selkie test tests/lua/files_test.lua tests/lua/session_test.lua
      - run: tar czf selkie-${{ matrix.target }}.tar.gz LICENSE -C target/${{ matrix.target }}/release selkie
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: selkie-*.tar.gz

  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum selkie-*.tar.gz > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes selkie-*.tar.gz SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
