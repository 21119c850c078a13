add_executable(deny-ptrace deny_ptrace.cpp)
target_link_libraries(deny-ptrace PRIVATE project_warnings)
