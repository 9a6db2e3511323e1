// Signals. Only the executor calls these functions, since the library leaves a program's handlers alone.
#pragma once

namespace lazuli::platform {

/// From now on, a signal that asks the process to end only makes is_told_to_stop() true.
void catch_stop_signals();
bool is_told_to_stop();

/// From now on, writing to a closed pipe or past the limit on a file's size is an error, and does not end the process.
void ignore_write_signals();

}  // namespace lazuli::platform
