#!/bin/sh
# Usage: light.sh PREFIX PROGRAM
# For an installed tree, and a program that links it: the C library exports only its functions, and nothing needs Abseil,
# libzip or libcrypto from the system.
set -eu
prefix=$(realpath "$1")
declared=$(grep -oE '\blazuli_[a-z_]+\(' "$prefix/include/lazuli/c_api.h" | tr -d '(' | sort -u)
exported=$(nm --dynamic --defined-only "$prefix"/lib*/liblazuli_c.so | cut -d ' ' -f 3 | sort)
[ "$declared" = "$exported" ] || { echo "The C library exports: $exported" >&2; exit 1; }

if ldd "$2" "$prefix/bin/lazuli" | grep -E 'libabsl|libzip|libcrypto'; then exit 1; fi
if ldd "$prefix/bin/lazuli" "$prefix"/lib*/liblazuli_c.so "$prefix"/lib*/lazuli/lazuli-onnx.so | grep '=>' |
  grep -vE "=> $prefix/|lib(c|m|gcc_s|stdc\+\+)\.so"; then
  echo "These libraries are not in the tree." >&2
  exit 1
fi
