name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    name: ${{ matrix.command }} (${{ matrix.os }}, Python ${{ matrix.python }})
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, python: "3.13", command: lint }
          - { os: ubuntu-latest, python: "3.13", command: bench --quick }
          - { os: ubuntu-latest, python: "3.13", command: extras }
          - { os: ubuntu-latest, python: "3.10", command: test }
          - { os: ubuntu-latest, python: "3.13", command: test }
          - { os: macos-latest, python: "3.13", command: test }
          - { os: windows-latest, python: "3.13", command: test }
          - { os: ubuntu-latest, python: "3.10", command: test-lowest }
          - { os: ubuntu-latest, python: "3.x", command: test-newest }
          - { os: ubuntu-latest, python: "3.x", command: dist }
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: rustup update stable --no-self-update
      - run: python scripts/dev.py ${{ matrix.command }}

  wheel:
    name: wheel (${{ matrix.os }} ${{ matrix.libc }})
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, macos-15-intel, windows-latest]
        libc: [auto]
        include:
          - { os: ubuntu-latest, libc: musllinux_1_2, target: x86_64-unknown-linux-musl }
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.10"
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --locked --out dist
          manylinux: ${{ matrix.libc }}
          target: ${{ matrix.target }}
      - name: Run the demo on the wheel
        if: matrix.libc == 'auto'
        shell: bash
        env:
          TOOLMEND_BACKEND: rust
        run: python -m pip install dist/*.whl && python examples/quickstart.py
      - uses: actions/upload-artifact@v6
        with:
          name: wheel-${{ matrix.os }}-${{ matrix.libc }}
          path: dist

  source:
    name: source distribution and pure wheel
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v6
      - run: pipx run build
        env:
          TOOLMEND_PURE: "1"
      - uses: actions/upload-artifact@v6
        with:
          name: source-and-pure-wheel
          path: dist
