// standard.json in integers: (768 -> 128) x 2 -> 1.
#pragma once

#include <algorithm>

#include "board.h"

namespace engine {

/// The bytes that `lazuli chess export` writes, with their padding.
struct alignas(64) StandardNet {
  static constexpr int kWidth = 128;
  static constexpr int kInputScale = 255;
  static constexpr int kOutputScale = 64;
  static constexpr int kCentipawns = 400;
  using Row = std::array<int16_t, kWidth>;

  std::array<Row, 768> input_weights;
  Row input_bias;
  /// For the mover's accumulator, and for the other.
  std::array<Row, 2> output_weights;
  int16_t output_bias;
};

/// The first layer's sums for White and for Black. An engine keeps a copy for each ply, so that taking a move back
/// costs nothing.
class StandardAccumulators {
 public:
  using Net = StandardNet;

  StandardAccumulators(const Net& net, const Board& board) : net_(&net), sums_{net.input_bias, net.input_bias} {
    for (int square = 0; square < 64; ++square) {
      if (board.is_occupied(square)) update(board, square, +1);
    }
  }

  /// Call it with a `sign` of +1 after a piece has been put on `square`, and with -1 before one is taken off.
  void update(const Board& board, int square, int sign) {
    for (const int side : {kWhite, kBlack}) {
      const View view = {.side = side, .flip = 56 * side};
      const Net::Row& row = net_->input_weights[view.row_of(board.squares[square], square)];
      for (int i = 0; i < Net::kWidth; ++i) sums_[side][i] += sign * row[i];
    }
  }

  /// In centipawns, from the mover's side.
  int evaluate(const Board& board) const {
    int64_t sum = 0;
    for (int half = 0; half < 2; ++half) {
      for (int i = 0; i < Net::kWidth; ++i) {
        const int64_t active = std::clamp<int>(sums_[board.mover ^ half][i], 0, Net::kInputScale);
        sum += active * active * net_->output_weights[half][i];
      }
    }
    return static_cast<int>((sum / Net::kInputScale + net_->output_bias) * Net::kCentipawns /
                            (Net::kInputScale * Net::kOutputScale));
  }

 private:
  const Net* net_;
  std::array<Net::Row, 2> sums_;
};

}  // namespace engine
