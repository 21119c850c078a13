find_package(doctest REQUIRED)

add_library(test_main STATIC support/main.cpp)
target_include_directories(test_main PUBLIC "${PROJECT_SOURCE_DIR}")
target_link_libraries(test_main PUBLIC doctest::doctest project_warnings project_sanitizers)
# Tests gain nothing from optimisation, and compile several times faster without it.
target_compile_options(test_main PUBLIC -O0)
target_compile_definitions(test_main PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS)

# One doctest program for a folder that mirrors the tree.
function(ddpdiag_unit_tests folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${folder}/*.cpp")
  set(name ${folder}_tests)
  add_executable(${name} ${sources})
  ddpdiag_compile_by_folder(${name})
  target_link_libraries(${name} PRIVATE test_main ${ARGN})
  if(DDPDIAG_SANITIZE)
    # These would take minutes, and the other tests reach the same code.
    set(filter "--source-file-exclude=*/sudden_death_test.cpp,*/property/*_test.cpp")
  endif()
  add_test(NAME unit/${folder} COMMAND ${name} ${filter}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  set_tests_properties(unit/${folder} PROPERTIES LABELS unit TIMEOUT 1800)
endfunction()

ddpdiag_unit_tests(analyzers analyzers)
ddpdiag_unit_tests(inject inject_core ring_reader)
ddpdiag_unit_tests(tool tool)

if(DDPDIAG_SANITIZE OR CMAKE_CROSSCOMPILING)
  add_subdirectory(programs/inlined)
  add_subdirectory(fuzz)
else()
  foreach(folder device programs e2e corpus bench)
    add_subdirectory(${folder})
  endforeach()
endif()
