# Lies beside tool_tests, which loads it.
add_library(inlined MODULE inlined.cpp)
target_compile_options(inlined PRIVATE -O2 -g)
set_target_properties(inlined PROPERTIES
  PREFIX "tool_tests-" LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
add_dependencies(tool_tests inlined)
