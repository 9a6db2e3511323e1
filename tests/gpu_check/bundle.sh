#!/bin/sh
# Usage: bundle.sh BUILD
# Makes BUILD/gpu-check, a folder that can be moved to another machine. That machine brings the C and C++ runtimes, the
# GPU's driver and libraries, and Python.
set -eu
here=$(dirname "$0")
bundle=$1/gpu-check
rm -rf "$bundle"
mkdir -p "$bundle/bin" "$bundle/lib" "$bundle/peers"

cp "$1/lazuli" "$1"/lazuli-*.so "$1/tests/ops_tests" "$bundle/bin"
rm -f "$bundle/bin/lazuli-onnx.so"
ldd "$bundle"/bin/* | awk '$2 == "=>" && $3 ~ /^\// { print $3 }' | sort -u |
  grep -vE '/lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|OpenCL|nvrtc|cublas|cublasLt)\.so' | xargs cp -t "$bundle/lib"
for program in lazuli ops_tests; do cp "$here/launcher.sh" "$bundle/$program"; done
cp "$here/check.py" "$bundle"
cp "$here"/../peers/*.py "$here"/../peers/*.xz "$bundle/peers"
du -sh "$bundle"
