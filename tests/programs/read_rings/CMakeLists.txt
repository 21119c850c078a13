add_executable(read_rings read_rings.cpp)
target_link_libraries(read_rings PRIVATE tool)
target_compile_options(read_rings PRIVATE -O0)
