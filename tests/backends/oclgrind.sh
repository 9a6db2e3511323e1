#!/bin/sh
# Usage: oclgrind.sh EXECUTOR
# Conformance on a simulated device that logs races, barriers not reached by all, stray accesses and misuse of the API.
# Its check for uninitialised values is left off: it misjudges a buffer that takes the place of a smaller one.
# Groups of 256 threads are too slow for it; the CUDA fake runs those.
set -eu
log=$(mktemp)
trap 'rm -f "$log"' EXIT
XDG_CACHE_HOME='' HOME='' oclgrind --max-wgsize 16 --check-api --data-races --uniform-writes --log "$log" \
  "$1" conformance --device opencl | grep 'Oclgrind.* [1-9][0-9][0-9] passed, .* 0 failed'
cat "$log"
test ! -s "$log"
