name: images

on:
  push:
    branches: [main]
  pull_request:
    paths: [images/**, harness/**, orchestrator/kbctl/images/**, .github/workflows/images.yml]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    name: ${{ matrix.platform }} on ${{ matrix.runner }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - {platform: cpu, runner: ubuntu-24.04}
          - {platform: cpu, runner: ubuntu-24.04-arm}
          - {platform: cuda, runner: ubuntu-24.04}
          - {platform: tpu, runner: ubuntu-24.04}
          - {platform: intel, runner: ubuntu-24.04}
          - {platform: ascend, runner: ubuntu-24.04}
          - {platform: ascend, runner: ubuntu-24.04-arm}
    env:
      PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Make room for a vendor's base image
        if: matrix.platform != 'cpu'
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet /usr/local/.ghcup
      - name: Install kbctl
        run: pip install --extra-index-url https://download.pytorch.org/whl/cpu .
      - name: Build the image
        run: |
          image="$(kbctl images build --platforms "$PLATFORM")"
          echo "IMAGE=$image" >> "$GITHUB_ENV"
      - name: Run the conformance test in it
        if: matrix.platform == 'cpu'
        run: |
          docker run --rm --init --network none --read-only --tmpfs /tmp:exec \
            --cap-drop ALL --security-opt no-new-privileges \
            "$IMAGE" python -m kbctl doctor --conformance
      - name: Sweep through the docker executor, and reproduce that
        if: matrix.platform == 'cpu'
        run: |
          kbctl sweep --platforms cpu --languages cpp --responses examples/responses \
            --executor docker --out results/docker
          kbctl reproduce results/docker
