// Adds the last phase, which writes new values to state and is skipped after a fault. A map that computes nothing but
// new state moves there, and overwrites the old state in place. Any other new value is copied.
//
// With the update "w" <- %2:
//
//     phase 1                           phase 1
//       map [6]                =>       phase 2, the commit
//         v0 = sub("w", "g")              map [6]
//         %2 = v0                           v0 = sub("w", "g")
//                                           "w" = v0
#pragma once

#include <span>

#include "lazuli/device/kernel/plan.h"

namespace lazuli {

/// Without `in_place`, every value is copied.
void add_commit_phase(Plan& plan, std::span<const OperationList::Update> updates, bool in_place);

}  // namespace lazuli
