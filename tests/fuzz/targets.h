// The parsers that we wrote, for libFuzzer and for the seeded test.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lazuli/base/random.h"
#include "lazuli/chess/nets/nnue_file.h"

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
std::vector<std::string> table_seeds();
/// The first byte of each is its chess::Format, or the number after those for a format that has to be detected.
std::vector<std::string> position_seeds();
std::vector<std::string> onnx_seeds();
std::vector<std::string> recipe_seeds();
/// They have the sizes kTinyStockfish.
std::vector<std::string> nnue_seeds();

inline constexpr chess::StockfishSizes kTinyStockfish = {.width = 2, .rows_of_king_square = 1, .threat_rows = {3, 2}};
/// The .nnue file of a graph of those sizes, with `weights` in place of its initial ones.
std::string tiny_nnue_file(const Graph& graph, const Arrays& weights);

/// `bytes` with one change, often one that leaves the syntax whole and puts a number at an edge.
std::string mutated(std::string bytes, Random& random);

}  // namespace lazuli::fuzzing
