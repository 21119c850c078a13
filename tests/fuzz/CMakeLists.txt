# One libFuzzer program for each *_fuzzer.cpp, in the `asan` preset. scripts/fuzz runs them.
if(NOT DDPDIAG_SANITIZE MATCHES "fuzzer-no-link")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *_fuzzer.cpp)
foreach(source IN LISTS sources)
  get_filename_component(name "${source}" NAME_WE)
  add_executable(${name} "${source}")
  target_link_libraries(${name} PRIVATE tool project_warnings project_sanitizers)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
endforeach()
