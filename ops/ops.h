// Every operation. docs/operations.md has their shapes and attributes.
#pragma once

#include "lazuli/ops/affine.h"
#include "lazuli/ops/binary.h"
#include "lazuli/ops/concat.h"
#include "lazuli/ops/losses.h"
#include "lazuli/ops/matmul.h"
#include "lazuli/ops/pairwise_mul.h"
#include "lazuli/ops/reduce.h"
#include "lazuli/ops/reshape.h"
#include "lazuli/ops/select.h"
#include "lazuli/ops/softmax.h"
#include "lazuli/ops/softmax_cross_entropy.h"
#include "lazuli/ops/sparse_matmul.h"
#include "lazuli/ops/take.h"
#include "lazuli/ops/unary.h"
