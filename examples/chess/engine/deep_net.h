// deep.json and threats.json in integers: (inputs -> 256) x 2, pairwise products, and then -> 16 -> 32 -> 1 in one of
// eight output buckets. The comments give the scale of each value: the integer that stands for 1.
#pragma once

#include <algorithm>

#include "board.h"
#include "threats.h"

namespace engine {

inline constexpr int kDeepWidth = 256;
inline constexpr int kOutputBuckets = 8;

template <typename Weight, int kInputs, int kOutputs>
struct BucketedLayer {
  std::array<std::array<Weight, kInputs>, kOutputBuckets * kOutputs> weights;
  std::array<int32_t, kOutputBuckets * kOutputs> bias;

  std::array<int64_t, kOutputs> apply(const std::array<int16_t, kInputs>& inputs, int bucket) const {
    std::array<int64_t, kOutputs> outputs;
    for (int output = 0; output < kOutputs; ++output) {
      const int row = bucket * kOutputs + output;
      outputs[output] = bias[row];
      for (int i = 0; i < kInputs; ++i) outputs[output] += inputs[i] * weights[row][i];
    }
    return outputs;
  }
};

/// All that follows the tables in the file.
struct DeepLayers {
  std::array<int16_t, kDeepWidth> input_bias;
  BucketedLayer<int8_t, kDeepWidth, 16> first;
  BucketedLayer<int16_t, 16, 32> second;
  BucketedLayer<int16_t, 32, 1> third;
};

using PieceTable = std::array<std::array<int16_t, kDeepWidth>, 4 * 768>;

/// The bytes that `lazuli chess export` writes for deep.json, with their padding.
struct alignas(64) DeepNet {
  PieceTable pieces;
  DeepLayers layers;
};

/// The same for threats.json.
struct alignas(64) ThreatNet {
  PieceTable pieces;
  std::array<std::array<int8_t, kDeepWidth>, kThreatRows + kPawnPairRows> threats;
  DeepLayers layers;
};

/// The first layer's sums for White and for Black, at a scale of 256. An engine keeps a copy for each ply, so that
/// taking a move back costs nothing.
template <typename NetType>
class DeepAccumulators {
 public:
  using Net = NetType;

  DeepAccumulators(const Net& net, const Board& board) : net_(&net) {
    for (const int side : {kWhite, kBlack}) refresh(board, side);
  }

  /// Call it with a `sign` of +1 after a piece has been put on `square`, and with -1 before one is taken off.
  void update(const Board& board, int square, int sign) {
    for (const int side : {kWhite, kBlack}) update_side(board, side, square, sign);
  }

  /// In centipawns, from the mover's side.
  int evaluate(const Board& board) {
    // A king that has changed its bucket, or its half of the board, changes all the rows of its side.
    for (const int side : {kWhite, kBlack}) {
      if (views_[side] != view_of(board, side)) refresh(board, side);
    }

    constexpr int kHalf = kDeepWidth / 2;
    std::array<int16_t, kDeepWidth> pairs;  // 256 * 256 >> 9 = 128
    for (int i = 0; i < kDeepWidth; ++i) {
      const Sums& sums = sums_[board.mover ^ (i / kHalf)];
      const int one = std::clamp<int>(sums[i % kHalf], 0, 255);
      const int other = std::clamp<int>(sums[i % kHalf + kHalf], 0, 255);
      pairs[i] = static_cast<int16_t>(one * other >> 9);
    }

    const DeepLayers& layers = net_->layers;
    const int bucket = (board.pieces() - 2) / 4;
    const auto first = layers.first.apply(pairs, bucket);                 // 128 * 64 = 2^13
    const auto second = layers.second.apply(squared<13>(first), bucket);  // 2^12 * 1024 = 2^22
    const auto third = layers.third.apply(squared<22>(second), bucket);   // 2^22

    constexpr int kCentipawns = 400;
    return static_cast<int>(third[0] * kCentipawns / (1 << 22));
  }

 private:
  using Sums = std::array<int16_t, kDeepWidth>;

  /// The table "king_buckets" of the two graphs, with mirroring.
  static View view_of(const Board& board, int side) {
    const int flip = (56 * side) ^ (board.king_of(side) % 8 > 3 ? 7 : 0);
    const int king = board.king_of(side) ^ flip;
    return {side, flip, king < 8 ? king / 2 : (king < 16 ? 2 : 3)};
  }

  /// screlu, from a scale of 2^kBits to one of 2^12.
  template <int kBits, size_t kCount>
  static std::array<int16_t, kCount> squared(const std::array<int64_t, kCount>& values) {
    std::array<int16_t, kCount> results;
    for (size_t i = 0; i < kCount; ++i) {
      const int64_t active = std::clamp<int64_t>(values[i], 0, 1 << kBits);
      results[i] = static_cast<int16_t>(active * active >> (2 * kBits - 12));
    }
    return results;
  }

  /// Puts the pieces on an empty board one by one, so that it needs no code of its own for threats.
  void refresh(const Board& board, int side) {
    views_[side] = view_of(board, side);
    sums_[side] = net_->layers.input_bias;
    Board growing;
    for (int square = 0; square < 64; ++square) {
      growing.squares[square] = board.squares[square];
      if (board.is_occupied(square)) update_side(growing, side, square, +1);
    }
  }

  void update_side(const Board& board, int side, int square, int sign) {
    const View& view = views_[side];
    const auto add = [&](const auto& row, int factor) {
      for (int i = 0; i < kDeepWidth; ++i) sums_[side][i] += factor * row[i];
    };
    add(net_->pieces[view.row_of(board.squares[square], square)], sign);

    if constexpr (requires { net_->threats; }) {
      const auto change = [&](int row, int direction) { add(net_->threats[row], sign * direction); };
      for_each_threat_of(board, view, square, change);
      for_each_pawn_pair_of(board, view, square, change);
    }
  }

  const Net* net_;
  std::array<Sums, 2> sums_;
  /// The views that the sums are for.
  std::array<View, 2> views_;
};

}  // namespace engine
