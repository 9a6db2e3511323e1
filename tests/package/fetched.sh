#!/bin/sh
# Usage: fetched.sh JOBS
# Builds the last commit as a part of a user's project. That must get none of our tests, examples or flags.
set -eu
source=$(realpath "$(dirname "$0")/../..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cmake -S "$source/tests/package/outside" -B "$work" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON \
  -DGIT_URL="file://$source" -DGIT_TAG="$(git -C "$source" rev-parse HEAD)"
grep -x 'CMAKE_BUILD_TYPE:STRING=' "$work/CMakeCache.txt"
if grep -E 'lazuli-src/(tests|examples)/|"command".* -[WOf].*release_1' "$work/compile_commands.json"; then exit 1; fi
cmake --build "$work" -j "$1"
"$work/user" "$work" "$source/tests/docs/model.onnx"
