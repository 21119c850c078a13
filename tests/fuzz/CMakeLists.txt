# One libFuzzer program for each *_fuzzer.cpp. They need Clang, and
# -DDDPDIAG_SANITIZE=address,undefined,fuzzer-no-link.
if(NOT DDPDIAG_SANITIZE MATCHES "fuzzer-no-link")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *_fuzzer.cpp)
foreach(source IN LISTS sources)
  get_filename_component(name "${source}" NAME_WE)
  add_executable(${name} "${source}")
  target_link_libraries(${name} PRIVATE tool project_warnings project_sanitizers)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  add_test(NAME fuzz/${name} COMMAND ${name} -seed=1 -runs=20000)
  set_tests_properties(fuzz/${name} PROPERTIES LABELS fuzz)
endforeach()
