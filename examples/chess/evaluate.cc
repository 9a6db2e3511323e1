// The standard net in integers, as an engine embeds it. It needs nothing of Lazuli.
// Usage: evaluate quantised.bin < FENS. It prints each line's score in centipawns, from the mover's side.
#include <algorithm>
#include <array>
#include <cstdint>
#include <fstream>
#include <iostream>
#include <string>

namespace {

constexpr int kHidden = 128;
constexpr int kInputScale = 255;
constexpr int kOutputScale = 64;
constexpr int kCentipawns = 400;

using Accumulator = std::array<int16_t, kHidden>;

/// The file's bytes, with its padding.
struct alignas(64) Network {
  std::array<Accumulator, 768> input_weights;
  Accumulator input_bias;
  std::array<Accumulator, 2> output_weights;  // For the mover's half, and the other.
  int16_t output_bias;
} network;

/// White's view, then Black's. An engine keeps them with its board, and adds and subtracts rows as pieces move.
using Views = std::array<Accumulator, 2>;

void add_piece(Views& views, int color, int type, int square) {
  for (int view = 0; view < 2; ++view) {
    const Accumulator& row = network.input_weights[384 * (color ^ view) + 64 * type + (square ^ 56 * view)];
    for (int i = 0; i < kHidden; ++i) views[view][i] += row[i];
  }
}

int evaluate(const Views& views, int mover) {
  int64_t sum = 0;
  for (int half = 0; half < 2; ++half) {
    for (int i = 0; i < kHidden; ++i) {
      const int64_t active = std::clamp<int>(views[mover ^ half][i], 0, kInputScale);
      sum += active * active * network.output_weights[half][i];
    }
  }
  return static_cast<int>((sum / kInputScale + network.output_bias) * kCentipawns / (kInputScale * kOutputScale));
}

}  // namespace

int main(int argc, char** argv) {
  std::ifstream file(argc == 2 ? argv[1] : "", std::ios::binary);
  if (!file.read(reinterpret_cast<char*>(&network), sizeof network) || file.peek() != EOF) {
    std::cerr << "usage: evaluate quantised.bin < FENS, with a file of " << sizeof network << " bytes\n";
    return 2;
  }
  for (std::string board, mover, rest; std::cin >> board >> mover; std::getline(std::cin, rest)) {
    Views views = {network.input_bias, network.input_bias};
    int place = 0;  // A FEN starts at a8.
    for (const char letter : board) {
      const auto piece = static_cast<int>(std::string("PNBRQKpnbrqk").find(letter));
      if (piece >= 0 && place < 64) add_piece(views, piece / 6, piece % 6, place++ ^ 56);
      if (letter >= '1' && letter <= '8') place += letter - '0';
    }
    std::cout << evaluate(views, mover == "b" ? 1 : 0) << '\n';
  }
}
