// All of Lazuli's public interface. Headers that this one does not reach are internal.
#pragma once

#include "lazuli/backends/open_device.h"
#include "lazuli/device/buffer.h"
#include "lazuli/device/status.h"
#include "lazuli/device/text.h"
#include "lazuli/graph/graph.h"
#include "lazuli/graph/program.h"
#include "lazuli/io/data_file.h"
#include "lazuli/io/graph_file.h"
#include "lazuli/io/graph_listing.h"
#include "lazuli/ops/ops.h"
#include "lazuli/train/evaluator.h"
#include "lazuli/train/fit.h"
#include "lazuli/train/progress_line.h"
#include "lazuli/train/trainer.h"
