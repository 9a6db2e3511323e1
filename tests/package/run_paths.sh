#!/bin/sh
# Usage: run_paths.sh FOLDER...
# Fails if a program or library there would look for libraries in the current folder. An entry of a run path means that
# if it is empty or relative. Builds that lie inside a folder are left out.
set -eu
paths=$(find "$@" -mindepth 1 -type d \( -name CMakeFiles -o -name _CPack_Packages -o -name gpu-check -o -name cache \
          -o -exec test -e {}/CMakeCache.txt -o -e {}/pyvenv.cfg \; \) -prune \
          -o -type f \( -perm -u+x -o -name '*.so' \) -print |
  while read -r file; do
    readelf -d "$file" 2>/dev/null | sed -n "s|.*(R\(UN\)\?PATH).*\[\(.*\)\]|$file :\2:|p"
  done)
[ -n "$paths" ] || { echo "Nothing in $* has a run path." >&2; exit 1; }
if echo "$paths" | grep ':[^/$]'; then
  echo "These run paths have an entry that is empty or relative." >&2
  exit 1
fi
echo "$(echo "$paths" | wc -l) run paths are sound."
