#!/bin/sh
# Usage: mpich.sh BUILD
# Builds the MPI module against Debian's MPICH, where handles are integers and not pointers as in Open MPI. Two ranks of
# BUILD's executor then train through it. The module is all of Lazuli that sees MPI, so nothing else is built again.
set -eu
source=$(realpath "$(dirname "$0")/../..")
build=$(realpath "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

cmake -S "$source" -B . -DMPI_CXX_COMPILER=mpicxx.mpich -DLAZULI_WERROR=ON -DLAZULI_BUILD_TESTS=OFF \
  -DLAZULI_BUILD_EXAMPLES=OFF -DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON >/dev/null
cmake --build . --target lazuli_mpi_module
readelf -d lazuli-mpi.so | grep 'NEEDED.*libmpich'

chess=$source/examples/chess
train() {  # Usage: train OUT DATA_OF_RANK_1
  run="$build/lazuli train $chess/standard.json --distributed --format binpack --batch 64 --steps 3 --out $1 --data"
  # shellcheck disable=SC2086 # One word an argument.
  LAZULI_MODULE_PATH=$work UCX_TLS=self,sm timeout 120 mpiexec.mpich -launcher fork -hosts localhost -iface lo \
    -n 1 $run "$chess/valid.binpack" : -n 1 $run "$2" >output 2>&1
}
train net.safetensors "$chess/valid.binpack" || { cat output; exit 1; }
grep 'ranks: 2' output
test -s net.safetensors
if train other.safetensors none.binpack; then exit 1; fi
grep 'rank 1: .*none.binpack' output
