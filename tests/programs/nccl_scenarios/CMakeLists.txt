add_executable(nccl_scenarios nccl_scenarios.cpp)
target_link_libraries(nccl_scenarios PRIVATE device_libraries)
target_compile_options(nccl_scenarios PRIVATE -g -O0)
