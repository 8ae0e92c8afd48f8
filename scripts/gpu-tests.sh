#!/usr/bin/env bash
# Runs every test that needs a GPU, and then the GPU pipelines under compute-sanitizer's memcheck.
#
#   scripts/gpu-tests.sh              builds, then runs
#   scripts/gpu-tests.sh pack DIR     only builds, and leaves the programs in DIR
#   scripts/gpu-tests.sh run DIR      only runs, for a machine that has a GPU and no Rust
#
# Arguments after `run DIR` choose among the test suites, `python` and `memcheck`.
# `python` tests the wheel that python3 has installed, with python/tests/requirements.txt.
set -euo pipefail
cd "$(dirname "$0")/.."

pack() {
  mkdir -p "$1/tests"
  cargo build --release --workspace --bin beamfence
  strip -o "$1/beamfence" target/release/beamfence
  # One test builds a project with Eigen, which the other machine may lack.
  local eigen=${BEAMFENCE_EIGEN:-/usr/include/eigen3}
  [ ! -d "$eigen/Eigen" ] || cp -r "$eigen/Eigen" "$1"
  cargo test --workspace --no-run --tests --examples 2>&1 | tee /dev/stderr | sed -n 's/^ *Executable.*(\(.*\))$/\1/p' |
    while read -r program; do
      name=$(basename "${program%-*}")
      if [ "$name" = cublas ] || "$program" --list gpu | grep ': test$' >/dev/null; then
        strip -o "$1/tests/$name" "$program"
      fi
    done
}

memcheck() {
  local config=$1 log
  shift
  log=$(mktemp)
  if compute-sanitizer --tool memcheck --error-exitcode 1 "$BEAMFENCE_BINARY" run "configs/$config.toml" \
    --backend cuda -t 2 -s 4 -n 12 --set process.discard_outputs=true "$@" >"$log" 2>&1; then
    echo "memcheck $config $*: clean"
  else
    echo "memcheck $config $*: FAILED" && head -n 40 "$log" && return 1
  fi
}

memcheck_all() {
  local failed=0 config
  for config in chain clue profiling profiling-transfers trigger pixeltrack pixeltrack-device pixeltrack-score; do
    # Debug mode gives each buffer its own allocation, so that an overrun cannot hide in a pool.
    memcheck $config --set device.debug=true &
    memcheck $config --set device.submit=graph --set device.batch=2 &
  done
  for job in $(jobs -p); do wait "$job" || failed=1; done
  return $failed
}

python_tests() {
  python3 -P -c 'import beamfence' 2>/dev/null || { echo "SKIPPED: needs the wheel" && return; }
  python3 -P -m pytest --quiet python/tests -k gpu
}

run() {
  local dir failed=()
  dir=$(realpath "$1")
  shift
  export BEAMFENCE_ROOT=$PWD BEAMFENCE_BINARY=$dir/beamfence BEAMFENCE_REQUIRE_GPU=1
  [ ! -d "$dir/Eigen" ] || export BEAMFENCE_EIGEN=$dir
  [ $# -gt 0 ] || set -- $(ls "$dir/tests") python memcheck
  for name in "$@"; do
    echo "== $name"
    case $name in
      memcheck) (memcheck_all) ;;
      python) python_tests ;;
      cublas) "$dir/tests/cublas" --nocapture | grep 'squared on cuda' ;;
      *) timeout 300 "$dir/tests/$name" gpu --test-threads 1 ;;
    esac || failed+=("$name")
  done
  [ ${#failed[@]} -eq 0 ] || { echo "FAILED: ${failed[*]}" && return 1; }
  echo "All GPU tests passed."
}

case ${1:-} in
  pack) pack "$2" ;;
  run) shift && run "$@" ;;
  "") pack target/gpu-tests && run target/gpu-tests ;;
  *) sed -n '2,9s/^# \?//p' "$0" >&2 && exit 2 ;;
esac
