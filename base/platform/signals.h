// The signals that would end a training run, and that save it first instead.
#pragma once

namespace lazuli::executor {

/// From now on such a signal only makes is_told_to_stop() true.
void catch_stop_signals();
bool is_told_to_stop();

}  // namespace lazuli::executor
