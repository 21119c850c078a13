# Tests of the simulated device itself. Waiting threads spin, so they run one at a time.

function(add_device_test name label links)
  add_test(NAME device/${name} COMMAND ${on_device} ${ARGN})
  set_tests_properties(device/${name} PROPERTIES
    LABELS ${label} TIMEOUT 900 RUN_SERIAL ON ENVIRONMENT SIMULATED_DEVICE_LINKS=${links})
endfunction()

# Two programs, since NCCL's ranks are forked, and so must not follow a use of CUDA.
foreach(part nccl runtime)
  add_executable(device_${part}_tests ${part}_test.cpp)
  target_link_libraries(device_${part}_tests PRIVATE device_libraries doctest::doctest)
  target_compile_definitions(device_${part}_tests PRIVATE
    DOCTEST_CONFIG_SUPER_FAST_ASSERTS DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN)
  target_compile_options(device_${part}_tests PRIVATE -O0)
endforeach()
add_device_test(runtime unit p2p $<TARGET_FILE:device_runtime_tests>)
add_device_test(nccl/sockets unit sockets $<TARGET_FILE:device_nccl_tests> --test-case-exclude=p2p:*)
add_device_test(nccl/p2p unit p2p $<TARGET_FILE:device_nccl_tests> --test-case-exclude=sockets:*)

set(torch_job
  ${CMAKE_CURRENT_SOURCE_DIR}/each-pytorch ${DDPDIAG_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/torch_job.py)
add_device_test(torch/sockets e2e sockets ${torch_job})
add_device_test(torch/p2p e2e p2p ${torch_job} --eager)

# A short pass of the check for real GPUs.
add_test(NAME device/gpu_check
  COMMAND ${PROJECT_SOURCE_DIR}/tests/gpu/check-without-gpu ${PROJECT_BINARY_DIR}
          --samples order_cycle --rounds 1 --steps 20 --stall 60)
set_tests_properties(device/gpu_check PROPERTIES
  LABELS e2e TIMEOUT 900 RUN_SERIAL ON
  ENVIRONMENT "DDPDIAG_PYTHON=${DDPDIAG_PYTHON};TMPDIR=${CMAKE_CURRENT_BINARY_DIR}")

add_library(device_other_build SHARED other_build.cpp)
set_target_properties(device_other_build PROPERTIES
  OUTPUT_NAME nccl SOVERSION 2 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(other_build $<TARGET_FILE:device_other_build>)
add_test(NAME device/nccl/unknown_when_configuring
  COMMAND ${GDB} -nx -batch -x ${CMAKE_CURRENT_SOURCE_DIR}/../nccl/describe_build.py ${other_build})
add_test(NAME device/nccl/unknown_when_loading COMMAND env LD_PRELOAD=${other_build} ${on_device} true)
set_tests_properties(device/nccl/unknown_when_configuring device/nccl/unknown_when_loading PROPERTIES
  LABELS unit PASS_REGULAR_EXPRESSION "is an unknown build of NCCL: the tests need nvidia-nccl")
