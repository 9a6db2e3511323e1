#!/bin/sh
# Usage: example.sh EXAMPLES LAZULI EVALUATE
# The standard net beats counting material, which has a loss of 0.0145. For each net, the engine's evaluator follows the
# floats, and gives exactly the numbers of `chess eval --quantised`, also when it is updated move by move.
set -eu
examples=$1
lazuli=$2
evaluate=$3
games=$(dirname "$0")/games.plain
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT

"$examples/train.sh" "$lazuli" "$out"
sed -n 's/.*"validation_loss":\([0-9.e-]*\).*/\1/p' "$out/log.jsonl" | awk '$1 < 0.014 { good = 1 } END { exit !good }'
"$lazuli" train "$examples/deep.json" --data "$examples/train.txt.xz" --batch 256 --steps 30 --out "$out/deep.safetensors"
"$lazuli" train --recipe "$examples/threats.toml" --batch 256 --steps 12 --out "$out/threats.safetensors"

# Each game as its first position and its moves, but for the last, after which the file has no position.
sed -n 's/^fen //p' "$games" >"$out/fens"
awk '$1 == "fen" { fen = substr($0, 5) } $1 == "move" { move = $2 }
     $1 == "ply" { printf "%s", (NR > 6 && $2 == ply + 1 ? " " last : "\n" fen " moves"); last = move; ply = $2 }' \
  "$games" >"$out/games"

for net in best deep threats; do
  "$lazuli" chess export "$out/$net.safetensors" --out "$out/$net.bin"
  xargs -d '\n' "$lazuli" chess eval "$out/$net.safetensors" <"$out/fens" >"$out/floats"
  xargs -d '\n' "$lazuli" chess eval "$out/$net.safetensors" --quantised <"$out/fens" >"$out/integers"
  "$evaluate" "$out/$net.bin" <"$out/fens" | cmp - "$out/integers"
  "$evaluate" "$out/$net.bin" <"$out/games" | cmp - "$out/integers"
  [ "$(sort -u "$out/integers" | wc -l)" -gt 50 ]
  paste "$out/integers" "$out/floats" |
    awk '{ sum += ($1 > $2 ? $1 - $2 : $2 - $1) } END { print "mean difference", sum / NR; exit !(NR == 675 && sum / NR < 10) }'
done
