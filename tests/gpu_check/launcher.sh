#!/bin/sh
# Runs the program of this name in bin/, with the libraries in lib/. Python must not see those.
here=$(dirname "$(readlink -f "$0")")
cuda=${CUDA_HOME:-/usr/local/cuda}/lib64${LAZULI_CUDA_LIBRARIES:+:$LAZULI_CUDA_LIBRARIES}
export LD_LIBRARY_PATH="$here/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}:$cuda"
export LAZULI_MODULE_PATH="$here/bin"
exec "$here/bin/$(basename "$0")" "$@"
