find_package(ZLIB REQUIRED)
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8)
add_compile_options(-O1)  # The work is all in the library.

lazuli_program(first_graph SOURCES first_graph.cc)
lazuli_program(device_operations SOURCES device_operations.cc)
lazuli_program(custom_operation SOURCES custom_operation.cc)
lazuli_program(fashion_mnist SOURCES fashion_mnist.cc USES ZLIB::ZLIB)
lazuli_program(convolutional_net SOURCES convolutional_net.cc USES CLI11::CLI11 ZLIB::ZLIB)
lazuli_program(transformer SOURCES transformer.cc USES CLI11::CLI11)
lazuli_program(generate SOURCES generate.cc USES CLI11::CLI11 nlohmann_json::nlohmann_json PkgConfig::PCRE2)
lazuli_program(cartpole SOURCES cartpole.cc USES Threads::Threads)
lazuli_program(policy SOURCES chess/policy.cc)
lazuli_program(classify SOURCES onnx/classify.cc)
lazuli_program(fine_tune SOURCES onnx/fine_tune.cc USES CLI11::CLI11 ZLIB::ZLIB)
add_executable(evaluate chess/evaluate.cc)
lazuli_flags(evaluate)

# A project of its own. It is built here too, for the tests and the linter.
set(LAZULI_INCLUDE_DIR ${PROJECT_BINARY_DIR}/include/lazuli)
add_subdirectory(plugin)
lazuli_flags(loops)
target_compile_options(loops PRIVATE -O3)

add_subdirectory(c)
target_compile_options(c_train PRIVATE -std=c99 -Wall -Wextra -Wpedantic $<$<BOOL:${LAZULI_WERROR}>:-Werror>)
