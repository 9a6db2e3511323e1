// Types and opcodes reach plug-ins as plain numbers, so both tables have to agree with plugin.h. Its constants are part
// of the binary interface: a new one goes at the end, and the others keep their values.
#include "lazuli/device/kernel/opcode.h"

#include <algorithm>

namespace lazuli {

static_assert(kOpcodes.size() == LZ_OPCODE_COUNT, "Each opcode of plugin.h needs a row in kOpcodes.");
static_assert(std::ranges::all_of(kOpcodes, [](const OpcodeTraits& row) { return &traits_of(row.opcode) == &row; }),
              "The rows of kOpcodes have to be in the order of Opcode.");

static_assert(kDTypes.size() == LZ_DTYPE_COUNT, "Each type of plugin.h needs a row in kDTypes.");
static_assert(static_cast<int>(DType::kF32) == LZ_F32);
static_assert(static_cast<int>(DType::kI32) == LZ_I32);
static_assert(static_cast<int>(DType::kF64) == LZ_F64);
static_assert(static_cast<int>(DType::kI64) == LZ_I64);
static_assert(static_cast<int>(DType::kF16) == LZ_F16);
static_assert(static_cast<int>(DType::kBf16) == LZ_BF16);
static_assert(static_cast<int>(DType::kI8) == LZ_I8);
static_assert(static_cast<int>(DType::kU8) == LZ_U8);
static_assert(static_cast<int>(DType::kBool) == LZ_BOOL);

}  // namespace lazuli
