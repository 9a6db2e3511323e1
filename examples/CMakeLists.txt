find_package(ZLIB REQUIRED)

lazuli_program(first_graph SOURCES first_graph.cc)
lazuli_program(device_operations SOURCES device_operations.cc)
lazuli_program(fashion_mnist SOURCES fashion_mnist.cc USES ZLIB::ZLIB)
