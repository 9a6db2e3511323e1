#!/bin/sh
# Usage: example.sh EXAMPLES LAZULI EVALUATE
# The standard net beats counting material, which has a loss of 0.0145, and the integer evaluator follows it.
set -eu
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT

"$1/train.sh" "$2" "$out"
sed -n 's/.*"validation_loss":\([0-9.e-]*\).*/\1/p' "$out/log.jsonl" | awk '$1 < 0.014 { good = 1 } END { exit !good }'

head -n 500 "$out/valid.txt" | cut -d '|' -f 1 >"$out/fens"
xargs -d '\n' "$2" chess eval "$out/best.safetensors" <"$out/fens" >"$out/floats"
"$3" "$out/quantised.bin" <"$out/fens" | paste - "$out/floats" |
  awk '{ sum += ($1 > $2 ? $1 - $2 : $2 - $1) } END { print "mean difference", sum / NR; exit !(NR == 500 && sum / NR < 10) }'
