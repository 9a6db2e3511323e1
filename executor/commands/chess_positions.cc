// The chess commands that read positions and write them in another form.
#include "lazuli/chess/formats/readers.h"
#include "lazuli/executor/commands/commands.h"
#include "lazuli/io/files/replacement_file.h"
#include "lazuli/train/data/batch_kinds.h"

namespace lazuli::executor {
namespace {

struct PositionCounts {
  int64_t all = 0;
  int64_t without_score = 0;
  int64_t without_result = 0;
};

absl::Status write_bulletformat(const RecordSource<chess::Position>& source, const ChessFlags& flags,
                                PositionCounts& counts) {
  LZ_ASSIGN_OR_RETURN(ReplacementFile file, ReplacementFile::create(flags.out));
  for (int64_t block = 0; block < source.blocks(); ++block) {
    LZ_ASSIGN_OR_RETURN(const std::vector<chess::Position> positions, source.read_at_random(block, flags.seed));
    std::string bytes;
    for (const chess::Position& position : positions) {
      chess::append_bulletformat(position, bytes);
      counts.without_score += position.has_score ? 0 : 1;
      counts.without_result += position.has_result ? 0 : 1;
    }
    LZ_RETURN_IF_ERROR(file.write_at(counts.all * chess::kBulletformatBytes, bytes));
    counts.all += std::ssize(positions);
  }
  return counts.all > 0 ? file.commit() : invalid("there are no positions to write");
}

}  // namespace

absl::Status chess_features(const ChessFlags& flags) {
  const Output out = {"--out", flags.out, OutputFormat::kSafetensors, FileKind::kArrays, flags.overwrite};
  LZ_RETURN_IF_ERROR(check_output(out, {flags.data, flags.graph}));
  LZ_ASSIGN_OR_RETURN(const Graph graph, flags.graph.empty() ? Graph() : load_graph(flags.graph));
  chess::PositionOptions options = flags.positions.options;
  options.unscored = true;
  LZ_ASSIGN_OR_RETURN(const auto source, chess::open_mixture(flags.positions.part_of({flags.data}), graph, options));
  LZ_ASSIGN_OR_RETURN(const Arrays inputs, read_all(source, source->inputs()));
  return write_arrays(out, inputs);
}

absl::Status chess_convert(const ChessFlags& flags) {
  const Output out = {"--out", flags.out, OutputFormat::kBulletformat, FileKind::kOther, flags.overwrite};
  LZ_RETURN_IF_ERROR(check_output(out, flags.files));
  LZ_ASSIGN_OR_RETURN(const auto source,
                      chess::open_mixture(flags.positions.part_of(flags.files), Graph(), flags.positions.options));

  PositionCounts counts;
  LZ_RETURN_IF_ERROR(write_output(out, [&] { return write_bulletformat(*source, flags, counts); }));
  absl::PrintF("%d positions\n", counts.all);
  if (counts.without_score > 0)
    absl::PrintF("%d have no score. Lazuli knows that, but another trainer reads 0\n", counts.without_score);
  if (counts.without_result > 0)
    absl::PrintF("%d have no result. Lazuli knows that, but another trainer reads a draw\n", counts.without_result);
  return absl::OkStatus();
}

}  // namespace lazuli::executor
