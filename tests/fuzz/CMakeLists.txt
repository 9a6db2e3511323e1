add_library(fuzz_targets OBJECT mutation.cc seeds.cc targets.cc)
lazuli_flags(fuzz_targets)
lazuli_unite(fuzz_targets)
target_compile_options(fuzz_targets PRIVATE -O1)
target_link_libraries(fuzz_targets PUBLIC lazuli_testing lazuli_onnx)

lazuli_program(fuzz_tests SOURCES mutations_test.cc USES fuzz_targets lazuli_onnx)
lazuli_test(fuzz/mutations_test COMMAND fuzz_tests)

if(LAZULI_SANITIZE MATCHES fuzzer)
  lazuli_program(fuzzer SOURCES fuzzer.cc USES fuzz_targets lazuli_onnx)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
else()
  add_library(fuzzer OBJECT fuzzer.cc)  # So that it is still compiled and linted.
  lazuli_flags(fuzzer)
  target_link_libraries(fuzzer PRIVATE fuzz_targets)
endif()
