// The parsers that we wrote, for libFuzzer and for the seeded test.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lazuli/base/random.h"

namespace lazuli::fuzzing {

struct Target {
  std::string_view name;
  /// Small inputs, most of them valid.
  std::vector<std::string> (*seeds)();
  /// Parses any bytes, uses the result, and returns whether they were accepted. It aborts if a property fails.
  bool (*run)(std::string_view bytes);
};

const std::vector<Target>& targets();

std::vector<std::string> document_seeds();
std::vector<std::string> safetensors_seeds();
std::vector<std::string> npy_seeds();
/// The first byte of each is its chess::Format.
std::vector<std::string> position_seeds();
std::vector<std::string> onnx_seeds();

/// `bytes` with one change, often one that leaves the syntax whole and puts a number at an edge.
std::string mutated(std::string bytes, Random& random);

}  // namespace lazuli::fuzzing
