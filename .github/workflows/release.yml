# For a tag such as v0.2.0, builds and checks the packages of each platform, and attaches them to a draft release.
# A maintainer publishes that draft, and uploads its packages to the registries.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          # A binary needs the glibc that it was linked with, so Linux builds in Debian 12 and not on the runner.
          - { platform: linux-x64, runner: ubuntu-24.04, container: "rust:1.95-bookworm" }
          - { platform: linux-arm64, runner: ubuntu-24.04-arm, container: "rust:1.95-bookworm" }
          - { platform: darwin-x64, runner: macos-15-intel, container: "" }
          - { platform: darwin-arm64, runner: macos-15, container: "" }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    timeout-minutes: 90
    env:
      RUSTUP_TOOLCHAIN: 1.95.0
    steps:
      - uses: actions/checkout@v5
      - name: Trust the checkout, which in a container belongs to another user
        run: git config --global --add safe.directory "$PWD"
      - uses: actions/setup-node@v5
        with:
          node-version: 20
          package-manager-cache: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target wasm32-wasip2
      - run: scripts/release
      - name: Check that the tag names this version
        if: github.ref_type == 'tag'
        run: test "$(target/release/stepwell --version)" = "stepwell ${GITHUB_REF_NAME#v}"
      - run: scripts/check-release
      - uses: actions/upload-artifact@v5
        with:
          name: ${{ matrix.platform }}
          path: target/packages
          if-no-files-found: error

  draft:
    needs: build
    if: github.ref_type == 'tag'
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v6
        with:
          path: built
      - name: Gather the packages
        # Every platform has made the SDKs and the clients, and one copy of each is kept.
        run: |
          mkdir packages
          for platform in built/*; do cp "$platform"/stepwell* packages; done
          (cd packages && sha256sum stepwell* >SHA256SUMS)
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --verify-tag packages/*
        env:
          GH_TOKEN: ${{ github.token }}
