#!/bin/sh
# Usage: bundle.sh BUILD
# Makes BUILD/gpu-check, a folder that can be moved to another machine. That machine brings the C and C++ runtimes, the
# GPU's driver and toolkit, and Python. It fails if the folder is too large to travel.
set -eu
limit_in_bytes=40000000
here=$(dirname "$0")
bundle=$1/gpu-check
rm -rf "$bundle"
mkdir -p "$bundle/bin" "$bundle/lib" "$bundle/peers"

cp "$1/lazuli" "$1/tests/ops_tests" "$bundle/bin"
for module in "$1/lazuli-cuda.so" "$1/lazuli-opencl.so"; do
  [ ! -e "$module" ] || cp "$module" "$bundle/bin"
done
strip --strip-debug "$bundle"/bin/*

# The names of NVIDIA's libraries start with libcu, libnv or libnccl.
not_ours='/lib((c|m|dl|rt|pthread|gcc_s|stdc\+\+|OpenCL)\.so|cu|nv|nccl)[^/]*$'
ldd "$bundle"/bin/* | awk '$2 == "=>" && $3 ~ /^\// { print $3 }' | sort -u | grep -vE "$not_ours" |
  xargs -r cp -t "$bundle/lib"
for program in lazuli ops_tests; do cp "$here/launcher.sh" "$bundle/$program"; done
cp "$here/check.py" "$here/steps.py" "$bundle"
cp "$here"/../peers/*.py "$here"/../peers/*.xz "$bundle/peers"

bytes=$(du -sb "$bundle" | cut -f1)
echo "$bundle has $((bytes / 1000000)) MB."
if [ "$bytes" -ge "$limit_in_bytes" ]; then
  echo "It has to stay under $((limit_in_bytes / 1000000)) MB. Its largest files are:" >&2
  du -b "$bundle"/*/* | sort -rn | head -5 >&2
  exit 1
fi
