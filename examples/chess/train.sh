#!/bin/sh
# Usage: train.sh LAZULI FOLDER
# Trains the standard net on the sample beside this script, and leaves quantised.bin in FOLDER.
set -eu
lazuli=$1
out=$2
here=$(dirname "$0")

mkdir -p "$out"
xz -dc "$here/train.txt.xz" >"$out/train.txt"
xz -dc "$here/valid.txt.xz" >"$out/valid.txt"
"$lazuli" train "$here/standard.json" --format text --data "$out/train.txt" --valid "$out/valid.txt" --wdl 0.25 \
  --batch 1024 --epochs 10 --schedule cosine --clamp 1.98 \
  --out "$out/last.safetensors" --best "$out/best.safetensors" --log "$out/log.jsonl" --overwrite
"$lazuli" plot "$out/log.jsonl" --out "$out/log.svg"
"$lazuli" chess export "$out/best.safetensors" --out "$out/quantised.bin" --overwrite --format text --data "$out/valid.txt"
