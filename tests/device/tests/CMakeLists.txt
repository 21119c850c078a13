# Tests of the simulated device itself.

function(add_device_test name label)
  add_test(NAME device/${name} COMMAND ${on_device} ${ARGN})
  set_tests_properties(device/${name} PROPERTIES LABELS ${label} TIMEOUT 600)
endfunction()

add_executable(device_tests nccl_test.cpp runtime_test.cpp)
target_link_libraries(device_tests PRIVATE
  device_settings device_cudart device_nccl doctest::doctest)
target_compile_definitions(device_tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
target_compile_options(device_tests PRIVATE -O0)
add_dependencies(device_tests simulated_device)
add_device_test(semantics unit $<TARGET_FILE:device_tests>)

add_executable(device_plain_job plain_job.cpp)
target_link_libraries(device_plain_job PRIVATE
  device_settings ${DEVICE_REAL_nccl} ${DEVICE_REAL_cudart})
add_dependencies(device_plain_job simulated_device)
add_device_test(plain_job unit $<TARGET_FILE:device_plain_job>)

set(torch_job ${DDPDIAG_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/torch_job.py)
add_device_test(torch e2e ${torch_job})
add_device_test(torch_eager e2e ${torch_job} --eager)
