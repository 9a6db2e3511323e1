// A run's settings as a checkpoint holds them. The metadata of a safetensors file are strings, in this grammar:
//
//   number      any decimal spelling, or nothing if the setting is absent
//   length      N steps | N epochs
//   order       unshuffled | seed N [with a buffer of N]
//   schedule    KIND [by X every LENGTH | to X over LENGTH] [with a warm-up of N steps]
//   parameters  a list, with commas, of
//               "PATTERN" trained | "PATTERN" [rate factor X] [weight decay X] [clamp X] [frozen | not frozen]
//
// The keywords are a part of the file format. A later release may write others, but has to go on reading these.
#pragma once

#include "lazuli/train/run_settings.h"

namespace lazuli {

Trainer::Texts encode_settings(const RunSettings& settings);

/// Reads each of the `saved` settings as the type that it has in `settings`, and compares the values. Returns the
/// encoded form of each of `settings` that differs. A saved setting that cannot be read differs too.
Trainer::Texts changed_settings(const RunSettings& settings, const Trainer::Texts& saved);

/// Whether `saved` has exactly these settings.
bool are_same_settings(const RunSettings& settings, const Trainer::Texts& saved);

}  // namespace lazuli
