#pragma once

#include <array>
#include <cstdint>

namespace lazuli::chess {

/// The formats of position files, which docs/chess-data.md describes. kText covers tables and EPD too.
enum class Format : uint8_t { kText, kBulletformat, kViriformat, kBinpack, kPlain };
/// Internal.
inline constexpr std::array<const char*, 5> kFormatNames = {"text", "bulletformat", "viriformat", "binpack", "plain"};

}  // namespace lazuli::chess
