// What the manual's snippets take for granted.
#include "lazuli/lazuli.h"

namespace lz = lazuli;

extern lz::Graph graph;
extern lz::Device cpu;
extern lz::Trainer trainer;
extern lz::TensorRef ours, theirs;
extern lz::Arrays data, test;
extern lz::Buffer gradient, bucket, output;
extern std::span<const float> images, next_images;
extern std::span<const int32_t> labels;
extern std::vector<int64_t> table;
