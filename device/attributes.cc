#include "lazuli/device/attributes.h"

#include <absl/hash/hash.h>

#include <algorithm>
#include <bit>

#include "lazuli/base/text.h"

namespace lazuli {
namespace {

/// A value in the form in which it is compared and hashed: a double as its bits, and any other as it is.
uint64_t exact_form(double value) { return std::bit_cast<uint64_t>(value); }
int64_t exact_form(Dim size) { return size.size(); }

template <typename T>
const T& exact_form(const T& value) {
  return value;  // NOLINT(bugprone-return-const-ref-from-parameter): it lies in an attribute.
}

bool has_same_value(const Attribute& a, const Attribute& b) {
  const auto equals_b = [&]<typename T>(const T& value) { return exact_form(value) == exact_form(std::get<T>(b)); };
  return a.index() == b.index() && std::visit(equals_b, a);
}

struct ValueText {
  std::string operator()(bool flag) const { return flag ? "true" : "false"; }
  std::string operator()(int64_t number) const { return std::to_string(number); }
  std::string operator()(const std::string& text) const { return text; }
  std::string operator()(Dim size) const { return size.to_string(); }
  std::string operator()(const Sizes& sizes) const { return Shape(sizes).to_string(); }

  /// The constants of f32 graphs are easier to read with the digits of an f32.
  std::string operator()(double number) const {
    const auto single = static_cast<float>(number);
    return single == number ? exact_text(single) : exact_text(number);
  }
};

}  // namespace

bool are_identical(const Attributes& a, const Attributes& b) {
  return std::ranges::equal(a, b, [](const auto& left, const auto& right) {
    return left.first == right.first && has_same_value(left.second, right.second);
  });
}

size_t hash_of(const Attributes& attributes) {
  size_t hash = 0;
  for (const auto& [name, attribute] : attributes) {
    hash = std::visit([hash](const auto& value) { return absl::HashOf(hash, exact_form(value)); }, attribute);
  }
  return hash;
}

std::string attributes_text(const Attributes& attributes) {
  std::string text;
  for (const auto& [name, value] : attributes) {
    const bool* const flag = std::get_if<bool>(&value);
    if (flag != nullptr && !*flag) continue;

    if (!text.empty()) text += ", ";
    text += name;
    if (flag != nullptr) continue;

    if (!name.empty()) text += '=';
    text += std::visit(ValueText(), value);
  }
  return text;
}

}  // namespace lazuli
