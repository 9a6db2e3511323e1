#!/bin/sh
# Usage: train.sh LAZULI FOLDER
# Trains the standard net on the sample beside this script, and leaves quantised.bin in FOLDER.
set -eu
lazuli=$1
out=$2
here=$(dirname "$0")

mkdir -p "$out"
"$lazuli" train "$here/standard.json" --data "$here/train.txt.xz" --valid "$here/valid.txt.xz" --wdl 0.25 \
  --batch 1024 --epochs 10 --schedule cosine --clamp 1.98 \
  --out "$out/last.safetensors" --best "$out/best.safetensors" --log "$out/log.jsonl" --overwrite
"$lazuli" plot "$out/log.jsonl" --out "$out/log.svg"
"$lazuli" chess export "$out/best.safetensors" --out "$out/quantised.bin" --overwrite --data "$here/valid.txt.xz"
