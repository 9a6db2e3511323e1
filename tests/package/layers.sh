#!/bin/sh
# The check of the folders' order passes a sound tree, and names each kind of fault.
set -eu
script=$(realpath "$(dirname "$0")/../../cmake/layers.cmake")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/ops/shape" "$work/ops/nn" "$work/ops/new"

check() { cmake -DSOURCE="$work" -P "$script" >"$work/report" 2>&1; }
expect_fault() {
  if check; then echo "It missed this: $1" >&2 && exit 1; fi
  tr -s ' \n' ' ' <"$work/report" | grep -F "$1"
}

echo '#include "lazuli/ops/shape/concat.h"' >"$work/ops/nn/layer.cc"
check

echo '#include "lazuli/ops/nn/layer.h"' >"$work/ops/shape/concat.cc"
expect_fault "ops/shape/concat.cc includes ops/nn/layer.h"
rm "$work/ops/shape/concat.cc"

touch "$work/ops/new/thing.h"
expect_fault "ops/new/thing.h is in a folder that"
rm "$work/ops/new/thing.h"

for unit in $(seq 22); do touch "$work/ops/nn/$unit.h" "$work/ops/nn/$unit.cc"; done
expect_fault "ops/nn has 23 units"
