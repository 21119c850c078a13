add_executable(rough_job rough_job.cpp)
target_link_libraries(rough_job PRIVATE null_backends Threads::Threads)
