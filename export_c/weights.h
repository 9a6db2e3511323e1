// The one block of bytes in which an exported network has its weights.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "lazuli/device/tensor/array.h"

namespace lazuli::export_c {

class Weights {
 public:
  /// A file of weights starts with this many bytes, which tell the code that it belongs to.
  static constexpr int64_t kHeaderBytes = 64;

  /// Adds `values` unless it has those under this key already, and returns their offset.
  int64_t place(const std::string& key, const Array& values);
  /// The offset under `key`, or -1.
  int64_t find(const std::string& key) const;

  int64_t size() const { return size_; }
  /// All of them, after `header`.
  std::string bytes(std::string_view header) const;

 private:
  struct Entry {
    int64_t offset;
    Array values;
  };

  std::map<std::string, Entry> entries_;
  int64_t size_ = kHeaderBytes;
};

/// The definition of `weights`, which points to `bytes`.
std::string define_weights(std::string_view bytes);

}  // namespace lazuli::export_c
