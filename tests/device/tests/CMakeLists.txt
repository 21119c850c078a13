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

# NVIDIA's own NCCL. Its threads spin, so these tests run one at a time.
function(add_real_nccl_test transport name label)
  set(name device/real_nccl/${transport}/${name})
  add_test(NAME ${name} COMMAND ${on_nccl} ${transport} ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS ${label} TIMEOUT 900 RUN_SERIAL ON)
endfunction()

add_executable(real_nccl_tests real_nccl_test.cpp)
target_link_libraries(real_nccl_tests PRIVATE
  device_settings ${DEVICE_REAL_nccl} ${DEVICE_REAL_cudart} doctest::doctest)
target_compile_definitions(real_nccl_tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
target_compile_options(real_nccl_tests PRIVATE -O0)
add_dependencies(real_nccl_tests simulated_device)
add_real_nccl_test(sockets semantics unit $<TARGET_FILE:real_nccl_tests> --test-case-exclude=p2p:*)
add_real_nccl_test(p2p semantics unit $<TARGET_FILE:real_nccl_tests> --test-case-exclude=sockets:*)

list(PREPEND torch_job ${CMAKE_CURRENT_SOURCE_DIR}/each-pytorch)
add_real_nccl_test(sockets torch e2e ${torch_job})
add_real_nccl_test(p2p torch_eager e2e ${torch_job} --eager)

# A short pass of the check for real GPUs.
add_test(NAME device/gpu_check
  COMMAND ${PROJECT_SOURCE_DIR}/tests/gpu/check-without-gpu ${PROJECT_BINARY_DIR}
          --samples order_cycle --rounds 1 --steps 20 --stall 60)
set_tests_properties(device/gpu_check PROPERTIES
  LABELS e2e TIMEOUT 900 RUN_SERIAL ON
  ENVIRONMENT "DDPDIAG_PYTHON=${DDPDIAG_PYTHON};TMPDIR=${CMAKE_CURRENT_BINARY_DIR}")

# The stand-in serves as a build that the bridge does not know.
add_test(NAME device/real_nccl/unknown_when_configuring
  COMMAND ${GDB} -nx -batch -x ${CMAKE_CURRENT_SOURCE_DIR}/../real_nccl/describe_build.py
          $<TARGET_FILE:device_nccl>)
add_test(NAME device/real_nccl/unknown_when_loading COMMAND ${on_device} ${on_nccl} p2p true)
set_tests_properties(
  device/real_nccl/unknown_when_configuring device/real_nccl/unknown_when_loading PROPERTIES
  LABELS unit PASS_REGULAR_EXPRESSION "is an unknown build of NCCL: the tests need nvidia-nccl")
