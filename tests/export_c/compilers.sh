#!/bin/sh
# Usage: compilers.sh EXECUTOR
# Exports a few networks, and compiles each with gcc, clang, MinGW and Emscripten, with warnings as errors. All but MinGW's
# are run, the last under node, and have to agree with the build without vectors.
set -eu
here=$(realpath "$(dirname "$0")")
executor=$(realpath "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
flags="-std=c99 -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Werror -I."
export NODE_PATH=/usr/share/nodejs  # Debian's Emscripten needs its modules, also with a node from elsewhere.
# It loads its WebAssembly with fetch() where node has that, which cannot read files.
wasm="-s SINGLE_FILE=1 -s WASM_ASYNC_COMPILATION=0"

for graph in "$here"/*.json; do
  "$executor" export-c "$graph" --out net.c --overwrite
  sources="net.c $here/print_outputs.c -lm"
  # shellcheck disable=SC2086 # Each is a list of words.
  {
    clang-19 -w -I. -U__GNUC__ -fsanitize=address,undefined -fno-sanitize-recover=all $sources -o plain
    gcc $flags -O3 -march=native $sources -o gcc
    gcc $flags -O2 $sources -o gcc-baseline
    clang-19 $flags -O3 -march=native $sources -o clang
    x86_64-w64-mingw32-gcc $flags -O3 -march=haswell $sources -o mingw.exe
    emcc $flags -O2 $wasm $sources -o wasm.js
    emcc $flags -O2 -msimd128 $wasm $sources -o simd.js
  }
  ./plain >expected
  for program in ./gcc ./gcc-baseline ./clang "node wasm.js" "node simd.js"; do
    $program | paste expected - | awk -v what="$program" '
      { difference = $1 > $2 ? $1 - $2 : $2 - $1; if (NF != 2 || $2 !~ /^-?[0-9]/ || difference > 1e-5) wrong++ }
      END { if (wrong || NR == 0) { print what " differs in " wrong " of " NR " values"; exit 1 } }'
  done
  echo "$(basename "$graph"): all builds agree."
done
