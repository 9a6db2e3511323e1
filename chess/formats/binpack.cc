// Stockfish's binpack format. A file is a list of chunks, and a chunk is a list of chains. A chain starts with a whole
// position, its stem. Each position after that takes only a few bits: the index of the piece that moves, the index of
// its destination, and the change in the score.
#include <algorithm>
#include <optional>

#include "lazuli/chess/board/board.h"
#include "lazuli/chess/formats/readers.h"

namespace lazuli::chess {
namespace {

constexpr int64_t kChunkHeaderBytes = 8;
constexpr int64_t kMaxChunkBytes = 100 << 20;
/// Writers end a chunk just past 1 MiB. A much larger one is cut up, so that memory stays bounded.
constexpr int64_t kMaxUncutChunkBytes = 2 << 20;

/// Reads bits, the most significant first. Past the end it reads zeros, which has_overrun() reports.
class BitReader {
 public:
  explicit BitReader(std::string_view bytes) : bytes_(bytes) {}

  /// Reads at most 8 bits.
  unsigned bits(int count) {
    const unsigned pair = byte(position_ / 8) << 8 | byte(position_ / 8 + 1);
    const unsigned value = (pair << position_ % 8 & 0xFFFF) >> (16 - count);
    position_ += count;
    return value;
  }
  uint64_t big_endian(int bytes) {
    uint64_t value = 0;
    for (int i = 0; i < bytes; ++i) value = value << 8 | bits(8);
    return value;
  }
  /// Reads an index among `choices`, in the fewest bits that can hold one. In bad data it may be too large.
  int choice(int choices) { return static_cast<int>(bits(std::bit_width(std::max(choices, 1) - 1U))); }

  int64_t bytes_begun() const { return static_cast<int64_t>((position_ + 7) / 8); }
  bool has_overrun() const { return position_ > 8 * bytes_.size(); }

 private:
  unsigned byte(size_t index) const { return index < bytes_.size() ? static_cast<uint8_t>(bytes_[index]) : 0; }

  std::string_view bytes_;
  size_t position_ = 0;
};

/// Decodes a signed 16-bit number from the order 0, -1, 1, -2, 2 and so on.
int zigzag(uint64_t value) { return static_cast<int>((value & 0xFFFF) >> 1) ^ -static_cast<int>(value & 1); }

/// The square of the set bit with this index, counted from the lowest, or kNoSquare if the bitboard has too few.
int nth_square(uint64_t squares, int index) {
  for (; index > 0; --index) squares &= squares - 1;  // This clears the lowest set bit.
  return std::countr_zero(squares);
}

/// Translates one of binpack's piece codes to that of a Position. Codes below 12 are 2 * type + colour. The others also
/// carry state: 12 is a pawn that can be taken en passant, 13 and 14 are rooks that can castle, and 15 is Black's king
/// when Black is to move.
int translate_code(int code, int square, Position& position) {
  switch (code) {
    case 12:
      // The en-passant square lies one rank behind the pawn, and the pawn's rank tells its colour.
      position.en_passant = square ^ 8;
      return square / 8 == 3 ? kPawn : kPawn + Position::kBlack;
    case 13:
      return Position::kCastlingRook;
    case 14:
      return Position::kCastlingRook + Position::kBlack;
    case 15:
      position.black_to_move = true;
      return kKing + Position::kBlack;
    default:
      return code / 2 + code % 2 * Position::kBlack;
  }
}

/// Reads the first position of a chain. Its numbers are big-endian:
///
///   8 bytes   the occupied squares
///   16 bytes  a 4-bit code for each piece, with the low half of each byte first
///   2 bytes   the move, from the top: its kind (2 bits), from (6), to (6) and the promotion (2)
///   2 bytes   the score, in zigzag order
///   2 bytes   the result in zigzag order (2 bits), and the ply (14)
///   2 bytes   the count for the fifty-move rule
absl::StatusOr<Position> read_stem(BitReader& reader) {
  Position stored = {.occupied = reader.big_endian(8)};
  for (uint64_t& word : stored.codes) word = __builtin_bswap64(reader.big_endian(8));

  Position stem = {.occupied = stored.occupied};
  int index = 0;
  stored.for_each_code([&](int square, int code) {
    stem.codes[index / 16] |= static_cast<uint64_t>(translate_code(code, square, stem)) << 4 * (index % 16);
    ++index;
  });
  LZ_RETURN_IF_ERROR(check_pieces(stem));

  constexpr std::array kKinds = {Move::kPlain, Move::kPromotion, Move::kCastle, Move::kEnPassant};
  const auto move = static_cast<int>(reader.big_endian(2));
  const int from = move >> 8 & 63;
  const int to = move >> 2 & 63;
  const auto promotion = static_cast<PieceType>(kKnight + (move & 3));
  stem.move = {from, to, kKinds[move >> 14], promotion};
  stem.score = static_cast<int16_t>(zigzag(reader.big_endian(2)));

  const uint64_t result_and_ply = reader.big_endian(2);
  const int result = zigzag(result_and_ply >> 14);
  if (result < -1) return invalid("the result must be -1, 0 or 1, not %d", result);
  stem.result = result + 1;
  stem.ply = result_and_ply & 0x3FFF;

  reader.big_endian(2);  // Skip the count for the fifty-move rule.
  return stem;
}

/// Reads a move, which is stored as an index among the mover's pieces, and an index among that piece's destinations. A
/// pawn that promotes has four choices for each destination, and a king's castling moves follow its other ones. Returns
/// Move() if the bits name no move.
Move read_move(BitReader& reader, const Board& board) {
  const int from = nth_square(board.own(), reader.choice(count_of(board.own())));
  if (from == kNoSquare) return {};
  const uint64_t destinations = board.destinations(from);
  const int count = count_of(destinations);

  int to = kNoSquare;
  PieceType promotion = kKnight;
  if (board.promotes(from)) {
    const int choice = reader.choice(4 * count);
    to = nth_square(destinations, choice / 4);
    promotion = static_cast<PieceType>(kKnight + choice % 4);
  } else if (board.type_at(from) == kKing) {
    const int choice = reader.choice(count + count_of(board.castling_rooks()));
    to = choice < count ? nth_square(destinations, choice) : nth_square(board.castling_rooks(), choice - count);
  } else {
    to = nth_square(destinations, reader.choice(count));
  }
  return to == kNoSquare ? Move() : board.move_to(from, to, promotion);
}

/// The change is stored in groups of 4 bits, the lowest first, each after a bit that says whether another follows.
std::optional<int> read_score_change(BitReader& reader) {
  unsigned value = 0;
  for (int shift = 0; shift < 16; shift += 4) {
    const unsigned group = reader.bits(5);
    value |= (group & 15) << shift;
    if (group < 16) return zigzag(value);
  }
  return std::nullopt;
}

/// Reads one chain. Scores and results are from the mover's side, so they change sign with each move.
absl::Status read_entries(BitReader& reader, std::vector<Position>& positions) {
  LZ_ASSIGN_OR_RETURN(Position entry, read_stem(reader));
  Board board(entry);

  // The stem is followed by the number of further positions in the chain.
  for (uint64_t further = reader.big_endian(2); further > 0; --further) {
    if (!board.play_if_legal(entry.move)) return illegal(entry.move);
    positions.push_back(entry);

    entry = board.position();
    entry.move = read_move(reader, board);
    if (entry.move == Move()) return invalid("the bits of a move name none");
    const std::optional<int> change = read_score_change(reader);
    if (!change) return invalid("a score has more than 16 bits");
    entry.score = static_cast<int16_t>(*change - positions.back().score);
    entry.result = 2 - positions.back().result;
  }

  // This move is never played, and some writers have none to give.
  if (!board.is_legal(entry.move)) entry.move = {};
  positions.push_back(entry);
  return absl::OkStatus();
}

/// Reads the chain at `start` of an extent's bytes, and returns its end.
absl::StatusOr<int64_t> read_chain(std::string_view bytes, Extent extent, int64_t start,
                                   std::vector<Position>& positions) {
  BitReader reader(bytes.substr(start));
  absl::Status status = read_entries(reader, positions);
  if (reader.has_overrun()) status = invalid("a chain runs past the end of its chunk");
  if (!status.ok()) return at_offset(extent.begin + start, status);
  return start + reader.bytes_begun();
}

/// Cuts a large chunk into extents of about kExtentBytes. The end of a chain can only be found by decoding it.
absl::Status cut_chunk(const LargeFile& file, Extent chunk, std::vector<Extent>& extents) {
  LZ_ASSIGN_OR_RETURN(const std::string bytes, file.read(chunk.begin, chunk.end));
  std::vector<Position> unused;
  extents.push_back({chunk.begin, chunk.begin});
  for (int64_t at = 0; at < std::ssize(bytes); unused.clear()) {
    if (extents.back().end - extents.back().begin >= kExtentBytes) extents.push_back({chunk.begin + at});
    LZ_ASSIGN_OR_RETURN(at, read_chain(bytes, chunk, at, unused));
    extents.back().end = chunk.begin + at;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Extent>> cut_binpack(const LargeFile& file) {
  std::vector<Extent> extents;
  for (int64_t at = 0; at < file.size(); at = extents.back().end) {
    if (file.size() - at < kChunkHeaderBytes) return at_offset(at, invalid("it is cut off in a chunk's header"));
    LZ_ASSIGN_OR_RETURN(const std::string header, file.read(at, at + kChunkHeaderBytes));
    if (!header.starts_with("BINP")) return at_offset(at, invalid("a chunk must start with BINP"));
    const int64_t size = little_endian<uint32_t>(header, 4);
    if (size > kMaxChunkBytes) return at_offset(at, invalid("a chunk has %d bytes; the most is 100 MiB", size));

    const Extent chunk = {at + kChunkHeaderBytes, at + kChunkHeaderBytes + size};
    if (chunk.end > file.size())
      return at_offset(at, invalid("it is cut off: a chunk has %d of its %d bytes", file.size() - chunk.begin, size));
    if (size > kMaxUncutChunkBytes) {
      LZ_RETURN_IF_ERROR(cut_chunk(file, chunk, extents));
    } else {
      extents.push_back(chunk);
    }
  }
  return extents;
}

absl::StatusOr<std::vector<Position>> decode_binpack(const LargeFile& file, Extent extent) {
  LZ_ASSIGN_OR_RETURN(const std::string bytes, file.read(extent.begin, extent.end));
  std::vector<Position> positions;
  positions.reserve(bytes.size() / 2);  // Games take a little over 2 bytes a position.
  for (int64_t at = 0; at < std::ssize(bytes);) {
    LZ_ASSIGN_OR_RETURN(at, read_chain(bytes, extent, at, positions));
  }
  return positions;
}

}  // namespace

absl::StatusOr<FormatReader> open_binpack(const LargeFile& file) {
  LZ_ASSIGN_OR_RETURN(std::vector<Extent> extents, cut_binpack(file));
  return FormatReader{std::move(extents), decode_binpack};
}

}  // namespace lazuli::chess
