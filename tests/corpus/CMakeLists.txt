add_test(NAME corpus/replay COMMAND "${DDPDIAG_PYTHON}" -B "${CMAKE_CURRENT_SOURCE_DIR}/replay.py")
foreach(name less_evidence recordings)
  add_test(NAME corpus/${name} COMMAND "${DDPDIAG_PYTHON}" -B -m pytest -q -p no:cacheprovider
    "${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py")
endforeach()
set_tests_properties(corpus/replay corpus/less_evidence corpus/recordings PROPERTIES
  LABELS corpus TIMEOUT 600 ENVIRONMENT "DDPDIAG_BUILD=${PROJECT_BINARY_DIR}")
