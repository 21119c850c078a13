add_library(slow_copies SHARED slow_copies.cpp)
target_link_libraries(slow_copies PRIVATE project_warnings ${CMAKE_DL_LIBS})
