// Fourier transforms, and the windows and filters that go with them.
#include <numbers>

#include "lazuli/io/onnx/operators/operators.h"

namespace lazuli::onnx_import {
namespace {

/// x with `size` elements along `axis`: cut off, or with zeros after it.
Value with_length(const Value& x, int axis, Dim size) {
  const Value kept = sliced(x, axis, 0, min(size, x.size(axis)));
  Sizes after(x.rank(), 0);
  after[axis] = (size - kept.size(axis)).size();
  return with_equal_size(padded(kept, Sizes(x.rank(), 0), after, scalar_value(x.graph(), x.type(), 0)), axis, size);
}

/// All `length` frequencies of a real signal, from the first half of them. The others are their conjugates.
Value whole_spectrum(const Value& half, Dim length) {
  const int axis = half.axis(-2);
  const Value frequencies = iota(half.graph(), length);
  const Value mirrored = size_value(half.graph(), length) - frequencies;
  const Value is_mirrored = along_axis(binary(Opcode::kLess, mirrored, frequencies), 0, 2);
  const Value all =
      index_selected(with_length(half, axis, length / 2 + 1), axis, binary(Opcode::kMin, frequencies, mirrored));
  return selected(is_mirrored, all * list_of(half.graph(), half.type(), std::vector<Exact>{1, -1}), all);
}

Outputs translate_dft(In in) {
  const int axis =
      in[0].axis(in.opset < 20 ? in.integer("axis", 1) : (in.has(2) ? single_number(in[2]).integer() : -2));
  const int last = in[0].axis(-2);
  if (axis > last) refuse("the last axis has the parts of the numbers");
  const Value x = moved(in[0], axis, last);
  const bool is_inverse = in.flag("inverse");

  if (is_inverse && in.flag("onesided")) {
    const Value signal =
        dft(whole_spectrum(x, in.has(1) ? in.size(1) : 2 * (x.size(last) - 1)).tensor(), /*inverse=*/true);
    return moved(sliced(signal, last + 1, 0, 1), last, axis);
  }
  return moved(dft((in.has(1) ? with_length(x, last, in.size(1)) : x).tensor(), is_inverse, in.flag("onesided")), last,
               axis);
}

/// The inputs are the signal [n, samples, 1], the hop, and a window or else the length of a frame.
Outputs translate_stft(In in) {
  const Value& signal = in[0];
  if (signal.rank() < 2 || signal.rank() > 3 || (signal.rank() == 3 && signal.size(2) != 1))
    refuse("it takes a real signal, [n, samples, 1]");
  const Value window = in.has(2) ? in[2] : expanded(in.scalar(1), {in.size(3)});
  if (in.has(3) && window.size(0) != in.size(3)) refuse("frame_length is not that of the window");
  const TensorRef samples = reshaped(signal, {signal.size(0), signal.size(1)}).tensor();
  return stft(samples, window.tensor(), single_number(in[1]).integer(), in.flag("onesided", true));
}

/// a0 - a1 cos(2π i / n) + a2 cos(4π i / n).
Value cosine_window(In in, double a0, double a1, double a2) {
  const Dim size = in.size(0);
  const Type type = can_be_known({size}) ? Type::kDouble : Type::kFloat;
  const Value period = cast_to(size_value(in.graph, in.flag("periodic", true) ? size : size - 1), type);
  const Value angles = cast_to(iota(in.graph, size), type) * (2 * std::numbers::pi) / period;
  const Value window = unary(Opcode::kCos, angles * 2) * a2 - unary(Opcode::kCos, angles) * a1 + a0;
  return cast_to(window, in.get<Type>("output_datatype", Type::kFloat));
}

/// Triangles between frequencies that are evenly spaced in mels, as a matrix [frequencies, mel bins]. The inputs are
/// the number of bins, the length of the transform, the sample rate, and the lowest and the highest frequency.
Outputs translate_mel_weight_matrix(In in) {
  const auto number = [&](size_t input) { return cast_to(reshaped(in[input], {}), Type::kDouble); };
  const auto logarithm_of = [&](size_t input) { return unary(Opcode::kLog, number(input) / 700 + 1); };
  const auto column = [&](Dim count) { return cast_to(iota(in.graph, count), Type::kDouble); };

  const Dim bins = in.size(0);
  const Value spacing = (logarithm_of(4) - logarithm_of(3)) / (number(0) + 2);
  const Value hertz = (unary(Opcode::kExp, column(bins + 2) * spacing + logarithm_of(3)) - 1) * 700;
  const Value corners = unary(Opcode::kFloor, (number(1) + 1) * hertz / number(2));

  const Value frequencies = along_axis(column(in.size(1) / 2 + 1), 0, 2);
  const Value peaks = sliced(corners, 0, 1, bins);
  const Value feet =
      selected(binary(Opcode::kLess, frequencies, peaks), sliced(corners, 0, 0, bins), sliced(corners, 0, 2, bins));
  const Value slopes = binary(Opcode::kMax, (frequencies - feet) / (peaks - feet), 0);
  const Value weights = selected(binary(Opcode::kEqual, feet, peaks),
                                 cast_to(binary(Opcode::kEqual, frequencies, peaks), Type::kDouble), slopes);
  return cast_to(weights, in.get<Type>("output_datatype", Type::kFloat));
}

constexpr auto kSignalOperators = std::to_array<Operator>({
    {"BlackmanWindow", [](In in) -> Outputs { return cosine_window(in, 0.42, 0.5, 0.08); }, "output_datatype periodic"},
    {"DFT", translate_dft, "axis inverse onesided"},
    {"HammingWindow", [](In in) -> Outputs { return cosine_window(in, 25.0 / 46, 21.0 / 46, 0); },
     "output_datatype periodic"},
    {"HannWindow", [](In in) -> Outputs { return cosine_window(in, 0.5, 0.5, 0); }, "output_datatype periodic"},
    {"MelWeightMatrix", translate_mel_weight_matrix, "output_datatype"},
    {"STFT", translate_stft, "onesided"},
});

}  // namespace

std::span<const Operator> signal_operators() { return kSignalOperators; }

}  // namespace lazuli::onnx_import
