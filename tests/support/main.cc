#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

// The fuzzer brings a main of its own.
[[gnu::weak]] int main(int argc, char** argv) { return doctest::Context(argc, argv).run(); }
