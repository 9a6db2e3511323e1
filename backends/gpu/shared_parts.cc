#include "lazuli/backends/gpu/shared_parts.h"

#include <algorithm>

#include "lazuli/backends/gpu/codegen/source.h"
#include "lazuli/backends/gpu/runtime/kernel_cache.h"
#include "lazuli/base/status.h"

namespace lazuli::gpu {

absl::StatusOr<SharedParts::Functions> SharedParts::compile(const std::vector<std::string>& definitions,
                                                            int64_t group_size, bool has_wide_indices,
                                                            bool will_recur) {
  std::erase_if(functions_, [](const auto& entry) { return entry.second.expired(); });
  Functions functions(definitions.size());
  Source source(driver_.traits(), group_size, has_wide_indices);
  // By their numbers in the source, the places of the functions that have to be compiled.
  std::map<int, std::vector<size_t>> waiting;
  for (size_t i = 0; i < definitions.size(); ++i) {
    const auto known = will_recur ? functions_.find({group_size, has_wide_indices, definitions[i]}) : functions_.end();
    if (known != functions_.end()) functions[i] = known->second.lock();
    if (functions[i] == nullptr && !definitions[i].empty()) waiting[source.add(definitions[i])].push_back(i);
  }
  if (waiting.empty()) return functions;

  LZ_ASSIGN_OR_RETURN(const std::shared_ptr<Library> library, build_cached(driver_, source.text(), cache_folder_));
  for (const auto& [number, places] : waiting) {
    LZ_ASSIGN_OR_RETURN(void* const handle, library->kernel(Source::name_of(number)));
    LZ_ASSIGN_OR_RETURN(const int64_t max_group_size, library->max_group_size(handle));
    const auto function = std::make_shared<const CompiledFunction>(CompiledFunction{library, handle, max_group_size});
    if (will_recur) functions_[{group_size, has_wide_indices, definitions[places[0]]}] = function;
    for (const size_t place : places) functions[place] = function;
  }
  return functions;
}

absl::StatusOr<Scratch> SharedParts::scratch(int64_t bytes, bool is_private) {
  const std::shared_ptr<void> known = scratch_.lock();
  if (!is_private && known != nullptr && bytes <= scratch_bytes_) return Scratch{known, scratch_bytes_};

  // Earlier programs keep theirs. With sizes that double, all of those together are smaller than this one. Every
  // function takes the pointer, so it is never empty.
  const int64_t size =
      std::max({bytes, int64_t{sizeof(int64_t)}, known != nullptr && !is_private ? 2 * scratch_bytes_ : 0});
  LZ_ASSIGN_OR_RETURN(void* const memory, driver_.allocate(size));
  const std::shared_ptr<void> owner(memory, [this](void* unused) { driver_.release(unused); });
  if (!is_private) {
    scratch_ = owner;
    scratch_bytes_ = size;
  }
  return Scratch{owner, size};
}

}  // namespace lazuli::gpu
