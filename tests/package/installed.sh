#!/bin/sh
# Usage: installed.sh BUILD
# Installs, moves the tree, and uses it as an outsider does. Then it runs a graph file with each package.
set -eu
source=$(realpath "$(dirname "$0")/../..")
build=$(realpath "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
model=$source/tests/docs/model.onnx

cmake --install "$build" --prefix first >/dev/null
mv first moved
if grep -rE '#include <(nlohmann|hwy|google|onnx|cuda|CL|mpi|zip|xxhash)' moved/include; then exit 1; fi
if grep -rlF -e "$build" -e "$source" --include '*.cmake' moved; then exit 1; fi
if readelf -d moved/bin/lazuli | grep -F "$build"; then exit 1; fi
"$source/tests/package/run_paths.sh" moved
kilobytes=$(du -sk --exclude 'lazuli-*.so' moved | cut -f1)
echo "Without modules it has $kilobytes kB."
[ "$kilobytes" -lt 14600 ]
moved/bin/lazuli inspect "$model" --dim length=2 >/dev/null

cmake -S "$source/tests/package/outside" -B outside -DCMAKE_PREFIX_PATH="$work/moved"
cmake --build outside
"$source/tests/package/run_paths.sh" outside
outside/user . "$model"

# The example back end must conform, and not with a kernel broken.
cp -r "$source/examples/plugin" plugin
cmake -S plugin -B plugin/build -DCMAKE_PREFIX_PATH="$work/moved"
cmake --build plugin/build
moved/bin/lazuli conformance --plugin plugin/build/loops.so --device loops
sed -i 's/: maximum(total, term)/: std::fmax(total, term)/' plugin/loops.cc
cmake --build plugin/build --clean-first
if moved/bin/lazuli conformance --plugin plugin/build/loops.so --device loops >report; then exit 1; fi
grep '^FAILED reduce/max .* with NaN' report

cpack --config "$build/CPackConfig.cmake" -B packages
mkdir tarball
tar -xf packages/*.tar.gz -C tarball --strip-components 1
dpkg-deb -x packages/*.deb deb
files=$source/tests/compatibility/format-1
for prefix in tarball deb/usr; do
  "$source/tests/package/run_paths.sh" $prefix
  $prefix/bin/lazuli run "$files/graph.safetensors" --data "$files/inputs.safetensors"
  $prefix/bin/lazuli inspect "$model" --dim length=2 >/dev/null
done
