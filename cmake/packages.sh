#!/bin/sh
# Usage: packages.sh build|wheel|opencl|mpi|mpich|test|python|targets|clang|release|demo|lint|ci|bench|aarch64
# On Debian 12, installs the group's missing packages. Elsewhere it names them, and leaves the checking to CMake.
set -eu

library="g++ pkgconf libabsl-dev libhwy-dev nlohmann-json3-dev libcli11-dev libxxhash-dev zlib1g-dev
         liblzma-dev libzstd-dev libtomlplusplus-dev libcsv-dev libonnx-dev libprotobuf-dev"
case "$1" in
  build) packages="$library make cmake libpcre2-dev doctest-dev libzip-dev xz-utils" ;;
  wheel) packages="$library python3-dev" ;;
  opencl) packages="ocl-icd-opencl-dev libclblast-dev pocl-opencl-icd oclgrind" ;;
  mpi) packages="libopenmpi-dev openmpi-bin" ;;
  mpich) packages="libmpich-dev mpich" ;;  # Where both are installed, Open MPI stays the default.
  test) packages="libonnx-testdata python3 universal-ctags stockfish zstd" ;;
  python) packages="python3-dev python3-venv" ;;
  targets) packages="clang-19 libclang-rt-19-dev gcc-mingw-w64-x86-64 emscripten nodejs" ;;
  clang) packages="clang-19 libclang-rt-19-dev llvm-19" ;;
  release) packages="git clang-19" ;;
  demo) packages="dataset-fashion-mnist" ;;
  lint) packages="git clang-format-19 clang-tidy-22 clang-19 jq shellcheck python3-venv universal-ctags" ;;
  ci) packages="ccache" ;;
  bench) packages="python3-venv python3-dev time" ;;
  aarch64) packages="g++-aarch64-linux-gnu qemu-user libabsl-dev:arm64 libhwy-dev:arm64 libxxhash-dev:arm64
                     libzip-dev:arm64 zlib1g-dev:arm64 liblzma-dev:arm64 libzstd-dev:arm64 libcsv-dev:arm64" ;;
  *) echo "packages.sh: there is no group $1" >&2; exit 2 ;;
esac

missing=""
for package in $packages; do
  dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

if ! grep -qs '^VERSION_CODENAME=bookworm$' /etc/os-release; then
  echo "This needs your system's equivalents of these Debian packages:$missing" >&2
  exit 0
fi

as_root=""
if [ "$(id -u)" != 0 ]; then
  if [ -n "${LAZULI_NO_SUDO-}" ] || ! command -v sudo >/dev/null; then
    echo "As root, run: apt-get install$missing" >&2
    exit 1
  fi
  as_root=sudo
fi
echo "Installing$missing"
[ "$1" != aarch64 ] || $as_root dpkg --add-architecture arm64
$as_root apt-get update -q
# shellcheck disable=SC2086 # One word a package.
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends $missing
