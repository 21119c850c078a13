# `on-release`, which runs other releases of NVIDIA's NCCL on the simulated device.

add_library(device_release_bridge SHARED bridge.cpp ../nccl/nvml.cpp ../nccl/patch.cpp)
# Its threads stand for a GPU's, and so are named like the driver's.
set_target_properties(device_release_bridge PROPERTIES OUTPUT_NAME cuda_release_bridge)
# The dependency on NCCL, which the preloaded release meets, orders the libraries' constructors.
target_link_options(device_release_bridge PRIVATE LINKER:--no-as-needed)
target_link_libraries(device_release_bridge PRIVATE
  device_settings device_core ${DEVICE_REAL_nccl} PkgConfig::elfutils ${CMAKE_DL_LIBS})
add_dependencies(simulated_device device_release_bridge)

set(LIBRARIES ${stand_ins} $<TARGET_FILE:device_release_bridge>)
list(JOIN LIBRARIES : LIBRARIES)
configure_file(on-release.in on-release.in @ONLY)
file(GENERATE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/on-release
  INPUT ${CMAKE_CURRENT_BINARY_DIR}/on-release.in USE_SOURCE_PERMISSIONS)
