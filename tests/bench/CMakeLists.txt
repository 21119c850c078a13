add_executable(generate_job generate_job.cpp)
target_link_libraries(generate_job PRIVATE tool)

add_executable(replay_job replay_job.cpp)
target_link_libraries(replay_job PRIVATE analyzers)

add_library(hook_loops SHARED hook_loops.cpp)
target_link_libraries(hook_loops PRIVATE null_backends ${CMAKE_DL_LIBS})
add_executable(nccl_loop nccl_loop.cpp)
target_link_libraries(nccl_loop PRIVATE hook_loops project_warnings)
