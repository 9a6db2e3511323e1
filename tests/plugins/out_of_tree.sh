#!/bin/sh
# Usage: out_of_tree.sh SOURCE_FOLDER EXECUTOR
# Builds the example back end elsewhere, with nothing but plugin.h. It must conform, and not with a kernel broken.
set -eu
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r "$1/examples/plugin" "$work/source"
mkdir -p "$work/include/lazuli/device"
cp "$1/device/plugin.h" "$work/include/lazuli/device"

cmake -S "$work/source" -B "$work/build" -DLAZULI_INCLUDE_DIR="$work/include"
cmake --build "$work/build"
"$2" conformance --plugin "$work/build/loops.so" --device loops

sed -i 's/: maximum(total, term)/: std::fmax(total, term)/' "$work/source/loops.cc"
cmake --build "$work/build" --clean-first
if "$2" conformance --plugin "$work/build/loops.so" --device loops >"$work/report"; then exit 1; fi
grep '^FAILED reduce/max .* with NaN' "$work/report"
