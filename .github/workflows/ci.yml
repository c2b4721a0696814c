name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    container: debian:12
    timeout-minutes: 60
    env:
      CCACHE_DIR: /tmp/ccache
    steps:
      - name: Install git, which the checkout and the linters need
        run: |
          apt-get update -qq
          apt-get install -y -qq git ca-certificates
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: /tmp/ccache
          key: ccache-${{ github.sha }}
          restore-keys: ccache-
      - run: .ci/run

  hosts:
    runs-on: ubuntu-latest
    container: debian:12
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        command:
          - scripts/matrix gcc-netlib-sse2
          - scripts/matrix clang-libcxx-avx2
          - scripts/matrix gcc-conda-avx2
          - scripts/matrix clang-conda-sse2
          - scripts/matrix gcc-debian-aarch64
          - scripts/matrix mingw-wine-avx2
          - scripts/packages
    steps:
      - name: Install what the checkout and micromamba's installer need
        run: |
          apt-get update -qq
          apt-get install -y -qq git ca-certificates bzip2
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: ${{ matrix.command }}
