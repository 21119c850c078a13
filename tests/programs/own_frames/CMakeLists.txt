add_library(own_frames MODULE own_frames.cpp)
target_link_libraries(own_frames PRIVATE inject_core)

add_executable(late_python late_python.cpp)
target_link_libraries(late_python PRIVATE inject_core)
