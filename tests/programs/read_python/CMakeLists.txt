add_executable(read_python read_python.cpp)
target_compile_options(read_python PRIVATE -O0)
target_link_libraries(read_python PRIVATE tool)
