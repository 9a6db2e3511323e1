#!/bin/sh
# Usage: platform.sh [SOURCE]
# Fails if a file outside base/platform reaches for the operating system, through one of its headers or special folders.
# The tests and the examples may.
set -eu
cd "${1:-$(dirname "$0")/../..}"

headers='(sys|linux|netinet|arpa|mach)/.*|csignal|(unistd|fcntl|dlfcn|link|sched|signal|pthread|fnmatch|glob|poll|spawn'
headers="$headers|dirent|termios|malloc|pwd|netdb|semaphore|syscall|utime|windows)\.h"
if find . \( -name '.?*' -o -path ./tests -o -path ./examples -o -path ./base/platform \
             -o -type d -exec test -e {}/CMakeCache.txt -o -e {}/pyvenv.cfg \; \) -prune \
     -o \( -name '*.cc' -o -name '*.h' \) -exec grep -nHE "^ *# *include <($headers)>|\"/(proc|sys|dev)[/\"]" {} + | grep .; then
  echo "These lines belong behind a header of base/platform." >&2
  exit 1
fi
echo "Only base/platform calls the operating system."
