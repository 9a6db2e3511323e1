#!/bin/sh
# Usage: installed.sh BUILD
# Installs, moves the tree, and uses it as an outsider does, with the examples of the first release among other things.
# Then it runs a graph file with each package.
set -eu
source=$(realpath "$(dirname "$0")/../..")
build=$(realpath "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
model=$source/tests/docs/model.onnx

cmake --install "$build" --prefix first >/dev/null
mv first moved
if grep -rE '#include <(nlohmann|hwy|google|onnx|cuda|CL|mpi|csv|zlib|lzma|zstd|toml|xxhash)' moved/include; then exit 1; fi
if grep -rlF -e "$build" -e "$source" --include '*.cmake' moved; then exit 1; fi
if readelf -d moved/bin/lazuli | grep -F "$build"; then exit 1; fi
"$source/tests/package/run_paths.sh" moved
kilobytes=$(du -sk --exclude 'lazuli-*.so' --exclude 'liblazuli_c.so*' --exclude bundled --exclude examples moved | cut -f1)
echo "Without shared libraries and examples it has $kilobytes kB."
[ "$kilobytes" -lt 26000 ]
moved/bin/lazuli inspect "$model" --dim length=2 >/dev/null

cmake -S "$source/tests/package/outside" -B outside -DCMAKE_PREFIX_PATH="$work/moved"
cmake --build outside
"$source/tests/package/run_paths.sh" outside
outside/user . "$model"
"$source/tests/package/light.sh" moved outside/user

cmake -S "$source/examples/c" -B in_c -DCMAKE_PREFIX_PATH="$work/moved"
cmake --build in_c
in_c/c_train line.safetensors | grep -x '1.00 4.00 7.00'

# The examples of the first release must build unchanged, and run. A tree without that history uses its own.
release=69e86a46cd40358698cd4865e1a62bf25dd72e16
if git -C "$source" archive -o "$work/release.tar" $release examples 2>/dev/null; then
  tar -xf release.tar
else
  echo "This tree lacks the history of the first release, so its own examples are used."
  cp -r "$source/examples" examples
fi
cmake -S "$source/tests/package/examples" -B built -DEXAMPLES="$work/examples" -DCMAKE_PREFIX_PATH="$work/moved"
cmake --build built -j 2
built/first_graph | grep '^0.0 1.0 1.0 0.0 '
built/device_operations | grep 'mismatched batch sizes'
built/custom_operation | grep -x 'y: 200.000 0.000 -0.632'
built/transformer "$source/README.md" --steps 1 --write 2 | grep -a 'validation loss'
built/policy examples/chess/train.binpack examples/chess/valid.binpack policy.safetensors | grep 'move played in 2'

# That release's back end must conform, and must not once a kernel is broken.
cp -r examples/plugin plugin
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
  $prefix/bin/lazuli train --recipe $prefix/share/lazuli/examples/chess/standard.toml --steps 2 --out net.safetensors --overwrite
done
