#!/usr/bin/env bash
# Installs the command from a git URL and from the output of `cargo package`, and runs the main job with each.
# It takes what is committed. The builds are not optimized, which spares most of their time.
set -euo pipefail
cd "$(dirname "$0")/.."
repository=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$repository/target/installs}

runs_the_main_job() {
  mkdir "$scratch/$1/job"
  cd "$scratch/$1/job"
  ../bin/beamfence init dimuon
  ../bin/beamfence dimuon.toml | grep '^Processed 2000 events'
  ../bin/beamfence new mine
  cargo tree --quiet --manifest-path mine/Cargo.toml --depth 1 | grep beamfence-modules
}

cd "$scratch"
cargo install --quiet --debug --locked --root git --git "file://$repository" beamfence-cli
(runs_the_main_job git)

git clone --quiet "$repository" clone
cargo package --quiet --no-verify --manifest-path clone/Cargo.toml --workspace
version=$(git/bin/beamfence --version | cut -d ' ' -f 2)
mkdir unpacked
cd unpacked
patches=()
for name in beamfence beamfence-{build,cli,correction,expression,modules,onnx,root}; do
  tar -xf "$CARGO_TARGET_DIR/package/$name-$version.crate" --touch
  [ "$name" = beamfence-cli ] || patches+=(--config "patch.crates-io.$name.path='$name-$version'")
done
cargo install --quiet --debug --root ../packages --path "beamfence-cli-$version" "${patches[@]}"
(runs_the_main_job packages)

cmp "$scratch"/{git,packages}/job/dimuon.json
echo "Both installs give one histogram."
