# Each test_*.py is one ctest test. They share two cores badly, so ctest runs them one at a time.
file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file IN LISTS files)
  get_filename_component(name "${file}" NAME_WE)
  string(REGEX REPLACE "^test_" "e2e/" name "${name}")
  set(command "${DDPDIAG_PYTHON}" -B -m pytest -q -p no:cacheprovider "${file}")
  if(name STREQUAL "e2e/cluster")
    list(PREPEND command "${CMAKE_CURRENT_SOURCE_DIR}/as-root")
  endif()
  add_test(NAME ${name} COMMAND ${command})
  set_tests_properties(${name} PROPERTIES
    LABELS e2e TIMEOUT 3000 RUN_SERIAL ON ENVIRONMENT "DDPDIAG_BUILD=${PROJECT_BINARY_DIR}")
endforeach()
