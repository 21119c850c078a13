# Each test_*.py is one ctest test. They share two cores badly, so ctest runs them one at a time.
file(GLOB files CONFIGURE_DEPENDS test_*.py)
# These take minutes and rarely break, so only scripts/slow-tests runs them.
string(JOIN "|" slow cluster gvisor kubernetes machine_faults manual real_logs reported_hangs restarts
  sample_cores samples)
foreach(file IN LISTS files)
  get_filename_component(name "${file}" NAME_WE)
  string(REGEX REPLACE "^test_" "e2e/" name "${name}")
  set(command "${DDPDIAG_PYTHON}" -B -m pytest -q -p no:cacheprovider "${file}")
  if(name MATCHES "^e2e/(cluster|machine_faults)$")
    list(PREPEND command "${CMAKE_CURRENT_SOURCE_DIR}/as-root")
  endif()
  if(name MATCHES "^e2e/(${slow})$")
    add_test(NAME ${name} COMMAND ${command} CONFIGURATIONS slow)
    set(label slow)
  else()
    add_test(NAME ${name} COMMAND ${command})
    set(label e2e)
  endif()
  set_tests_properties(${name} PROPERTIES
    LABELS ${label} TIMEOUT 3000 RUN_SERIAL ON ENVIRONMENT "DDPDIAG_BUILD=${PROJECT_BINARY_DIR}")
endforeach()
