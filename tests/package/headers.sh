#!/bin/sh
# Usage: headers.sh BUILD JOBS
# Compiles each public header alone, with no other header of ours in reach, under both compilers.
set -eu
cd "$1/include/lazuli"
for compiler in g++ clang++-19; do
  find lazuli -name '*.h' -print0 | xargs -0 -P "$2" -I {} sh -c \
    "echo '#include \"{}\"' | $compiler -std=c++20 -Wall -Wextra -Werror -I . -fsyntax-only -x c++ -"
done
echo "$(find lazuli -name '*.h' | wc -l) headers compile alone."
