// Lazuli's public interface. The headers that this one reaches are those that are installed. Of the names in them, the
// ones that the manual and the examples show are kept in later releases; see "What stays" in docs/getting-started.md.
//
// A call that can fail returns a Status. The library throws std::bad_alloc when a small allocation fails, and a
// std::logic_error when a plain accessor is misused, as by asking an Array for the wrong type or a missing element.
#pragma once

#include "lazuli/backends/conformance/conformance.h"
#include "lazuli/backends/open_device.h"
#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/chess/positions.h"
#include "lazuli/compiler/program.h"
#include "lazuli/device/runtime/buffer.h"
#include "lazuli/device/runtime/group.h"
#include "lazuli/device/runtime/profile.h"
#include "lazuli/graph/export_layout.h"
#include "lazuli/graph/graph.h"
#include "lazuli/graph/introspection.h"
#include "lazuli/io/data_file.h"
#include "lazuli/io/files/files.h"
#include "lazuli/io/graph_file.h"
#include "lazuli/io/narrow_weights.h"
#include "lazuli/io/state_pairs.h"
#include "lazuli/io/tables/table_file.h"
#include "lazuli/io/trace_file.h"
#include "lazuli/ops/custom.h"
#include "lazuli/ops/ops.h"
#include "lazuli/recipe/recipe.h"
#include "lazuli/train/data/batches.h"
#include "lazuli/train/evaluator.h"
#include "lazuli/train/fit.h"
#include "lazuli/train/optim/blender.h"
#include "lazuli/train/progress_line.h"
#include "lazuli/train/step/parameter_choice.h"
#include "lazuli/train/trainer.h"
