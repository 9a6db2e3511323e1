// Operands are written as in an Einstein sum. Letters are axes, and 's' counts samples.
#include <absl/strings/str_cat.h>

#include <cmath>

#include "lazuli/backends/conformance/case.h"
#include "lazuli/device/tensor/shape_rules.h"

namespace lazuli::conformance {
namespace {

class Einsum {
 public:
  /// `domain` has every letter once.
  Einsum(std::string domain, const Sizes& extents) : domain_(std::move(domain)), extents_(extents) {}

  Case make(const std::string& a, const std::string& b, const std::string& c, bool accumulates = false) const {
    return {absl::StrCat("matmul/", a, ",", b, "->", c, " over ", domain_, " ", extents_.to_string(),
                         accumulates ? ", accumulating" : ""),
            {eighths(shape_of(a)), eighths(shape_of(b)), accumulates ? accumulator(shape_of(c)) : output(shape_of(c))},
            [a, b, c, *this](Recorder& recorder, Operands t) {
              recorder.matmul(extents_, view_of(t[0], a), view_of(t[1], b), view_of(t[2], c));
            }};
  }

 private:
  Shape shape_of(const std::string& letters) const {
    Sizes sizes;
    for (const char letter : letters) sizes.push_back(extents_.sizes()[domain_.find(letter)]);
    return Shape(sizes);
  }

  View view_of(const Operand& operand, const std::string& letters) const {
    const Sizes dense = dense_strides(operand.shape());
    Sizes strides(domain_.size(), 0);
    for (size_t axis = 0; axis < letters.size(); ++axis) strides[domain_.find(letters[axis])] = dense[axis];
    return strided_view(operand, strides);
  }

  std::string domain_;
  Shape extents_;
};

void emit_parts_of_matrices(Recorder& recorder, Operands t) {
  recorder.matmul({kBatch, 5, 7}, strided_view(t[0], {11, 1, 0}, 3), strided_view(t[1], {0, 9, 1}, 10),
                  strided_view(t[2], {13, 0, 1}, 2));
}

void emit_windows(Recorder& recorder, Operands t) {
  recorder.matmul({kBatch, 4, 7, 2, 3}, strided_view(t[0], {30, 0, 2, 15, 1}), strided_view(t[1], {0, 6, 0, 3, 1}),
                  strided_view(t[2], {28, 7, 1, 0, 0}));
}

void emit_layer(Recorder& recorder, Operands t) {
  const Operand product = recorder.temporary(t[3].type);
  const int64_t depth = t[1].shape()[0];
  const int64_t columns = t[1].shape()[1];
  recorder.matmul({kBatch, depth, columns}, strided_view(t[0], {depth, 1, 0}), strided_view(t[1], {0, columns, 1}),
                  strided_view(product, {columns, 0, 1}));
  recorder.map(t[3].shape(), {dense_view(product), broadcast_view(t[2], t[3].shape())}, dense_view(t[3]),
               [](auto x) { return max(x[0] + x[1], 0); });
}

}  // namespace

void add_matmul_cases(Cases& cases) {
  const Einsum layer("skn", {kBatch, 13, 19});
  const Einsum fixed("mkn", {35, 17, 33});
  const Einsum tiled("mkn", {68, 20, 72});
  const Einsum stacks("smkn", {kBatch, 3, 5, 7});
  Case with_nan = layer.make("sk", "kn", "sn");
  with_nan.name += " with NaN";
  with_nan.tensors[0] = eighths_with({kBatch, 13}, NAN, 30);
  cases.insert(
      cases.end(),
      {layer.make("sk", "kn", "sn"),
       layer.make("sk", "nk", "sn", /*accumulates=*/true),
       layer.make("sk", "sn", "kn"),
       layer.make("sk", "sn", "nk", /*accumulates=*/true),
       with_nan,
       fixed.make("mk", "kn", "mn"),
       fixed.make("km", "kn", "mn"),
       fixed.make("mk", "nk", "mn"),
       fixed.make("km", "nk", "mn"),
       tiled.make("mk", "kn", "mn"),
       tiled.make("km", "nk", "nm", /*accumulates=*/true),
       Einsum("mkn", {67, 19, 70}).make("mk", "nk", "mn"),
       Einsum("bmkn", {2, 9, 2084, 12}).make("bmk", "bkn", "bmn"),
       {"matmul/epilogue after a long sum",
        {eighths({kBatch, 1040}), eighths({1040, 12}), eighths({12}), output({kBatch, 12})},
        emit_layer},
       Einsum("mkn", {2, 2053, 3}).make("mk", "kn", "mn"),
       Einsum("mkn", {2, 2053, 3}).make("km", "nk", "mn", /*accumulates=*/true),
       Einsum("sk", {kBatch, 13}).make("sk", "k", "s"),
       Einsum("sk", {kBatch, 13}).make("sk", "s", "k"),
       Einsum("k", {37}).make("k", "k", ""),
       Einsum("sn", {kBatch, 19}).make("s", "n", "sn"),
       stacks.make("smk", "skn", "smn"),
       stacks.make("mk", "snk", "smn"),
       stacks.make("smk", "smn", "mkn"),
       stacks.make("smk", "snk", "mn"),
       {"matmul/parts of matrices",
        {eighths({kBatch, 11}), eighths({7, 9}), output({kBatch, 13})},
        emit_parts_of_matrices},
       {"matmul/overlapping windows",
        {eighths({kBatch, 2, 15}), eighths({4, 2, 3}), output({kBatch, 4, 7})},
        emit_windows},
       {"matmul/epilogue", {eighths({kBatch, 5}), eighths({5, 19}), eighths({19}), output({kBatch, 19})}, emit_layer}});
}

}  // namespace lazuli::conformance
