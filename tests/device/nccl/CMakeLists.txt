# The bridge from NVIDIA's libnccl.so.2 to the simulated device.

# The header is written while configuring, because the linters read it without building.
find_program(GDB gdb REQUIRED)
set(describe_build ${CMAKE_CURRENT_SOURCE_DIR}/describe_build.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${describe_build} ${DEVICE_REAL_nccl})
file(SHA1 ${describe_build} script_digest)
file(TIMESTAMP ${DEVICE_REAL_nccl} library_time)
string(SHA1 digest "${script_digest} ${DEVICE_REAL_nccl} ${library_time}")
set(header_folder ${CMAKE_CURRENT_BINARY_DIR}/${digest})
if(NOT EXISTS ${header_folder}/nccl_build.h)
  file(MAKE_DIRECTORY ${header_folder})
  execute_process(
    COMMAND ${GDB} -nx -batch -ex "set $header = \"nccl_build.h\"" -x ${describe_build}
            ${DEVICE_REAL_nccl}
    WORKING_DIRECTORY ${header_folder}
    OUTPUT_VARIABLE complaint ERROR_VARIABLE complaint)
  if(NOT EXISTS ${header_folder}/nccl_build.h)
    message(FATAL_ERROR "${complaint}scripts/test installs the NCCL that the tests need.")
  endif()
endif()

add_library(device_nccl_bridge SHARED
  arithmetic.cpp bridge.cpp collectives.cpp connection.cpp fault.cpp launch.cpp library.cpp
  link_faults.cpp nvml.cpp patch.cpp transfers.cpp)
ddpdiag_compile_by_folder(device_nccl_bridge)
# Its threads stand for a GPU's, and so are named like the driver's.
set_target_properties(device_nccl_bridge PROPERTIES OUTPUT_NAME cuda_nccl_bridge)
target_include_directories(device_nccl_bridge SYSTEM PRIVATE ${header_folder})
# The dependency on NCCL, none of whose symbols is used, orders the two libraries' constructors.
target_link_options(device_nccl_bridge PRIVATE LINKER:--no-as-needed)
target_link_libraries(device_nccl_bridge PRIVATE
  device_settings device_core ${DEVICE_REAL_nccl} ${CMAKE_DL_LIBS})

add_library(device_nccl_hosts MODULE host_id.cpp)
target_link_libraries(device_nccl_hosts PRIVATE device_settings)

add_dependencies(simulated_device device_nccl_bridge device_nccl_hosts)
