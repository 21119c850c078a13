# The simulated device: stand-ins for CUDA's libraries, a bridge from NVIDIA's own NCCL to them, and
# `on-device`, which preloads all that.
# See docs/simulated-device.md.

find_package(Threads REQUIRED)

execute_process(
  COMMAND ${DDPDIAG_PYTHON} -c "import nvidia; print(*nvidia.__path__, sep=';', end='')"
  OUTPUT_VARIABLE nvidia_packages
  COMMAND_ERROR_IS_FATAL ANY)

# The stand-ins load into programs that have no sanitizer runtime, such as Python.
add_library(device_settings INTERFACE)
target_include_directories(device_settings INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_features(device_settings INTERFACE cxx_std_20)
target_compile_options(device_settings INTERFACE -fno-sanitize=all)
target_link_options(device_settings INTERFACE -fno-sanitize=all LINKER:-Bsymbolic LINKER:-z,defs)
target_link_libraries(device_settings INTERFACE nvidia_headers project_warnings Threads::Threads)

set(CMAKE_CXX_VISIBILITY_PRESET default)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/lib)

# Streams, events, graphs and memory. The stand-ins share them through this library and never call
# each other's exported functions, so a hook sees only the application's calls, as on a GPU.
add_library(device_core SHARED
  core/event.cpp core/graph.cpp core/memory.cpp core/process.cpp core/stream.cpp)
target_link_libraries(device_core PRIVATE device_settings)
# Its threads stand for the driver's, which ddpdiag knows by their library's name.
set_target_properties(device_core PROPERTIES OUTPUT_NAME cuda_core)

add_custom_target(simulated_device)

# add_stand_in(target NAME name SOVERSION n [DEFAULT_RESULT code] SOURCES file...)
# With DEFAULT_RESULT, the real library's other functions exist too and return that code.
function(add_stand_in target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "NAME;SOVERSION;DEFAULT_RESULT" SOURCES)
  add_library(${target} SHARED ${arg_SOURCES})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${arg_NAME} SOVERSION ${arg_SOVERSION})
  target_link_libraries(${target} PRIVATE device_settings device_core ${CMAKE_DL_LIBS})
  add_dependencies(simulated_device ${target})
  set(stand_ins ${stand_ins} $<TARGET_SONAME_FILE:${target}> PARENT_SCOPE)
  if(NOT DEFINED arg_DEFAULT_RESULT)
    return()
  endif()

  find_file(DEVICE_REAL_${arg_NAME} lib${arg_NAME}.so.${arg_SOVERSION}
    PATHS ${nvidia_packages} PATH_SUFFIXES cu13/lib ${arg_NAME}/lib NO_DEFAULT_PATH REQUIRED)
  set(real ${DEVICE_REAL_${arg_NAME}})
  cmake_path(GET real PARENT_PATH real_folder)
  target_include_directories(${target} SYSTEM PRIVATE ${real_folder}/../include)
  set(generator ${CMAKE_CURRENT_SOURCE_DIR}/generate_exports.py)
  set(exports ${CMAKE_CURRENT_BINARY_DIR}/${arg_NAME}_exports)
  add_custom_command(
    OUTPUT ${exports}.cpp ${exports}.ld
    COMMAND ${DDPDIAG_PYTHON} ${generator} --nm ${CMAKE_NM} --result ${arg_DEFAULT_RESULT}
            ${real} ${exports}
    DEPENDS ${generator} ${real}
    VERBATIM)
  target_sources(${target} PRIVATE ${exports}.cpp)
  set_source_files_properties(${exports}.cpp PROPERTIES COMPILE_OPTIONS "-O0;-g0")
  target_link_options(${target} PRIVATE ${exports}.ld)
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${exports}.ld)
endfunction()

add_library(device_cudart_per_thread OBJECT cudart/stream_calls.cpp)
target_compile_definitions(device_cudart_per_thread PRIVATE CUDA_API_PER_THREAD_DEFAULT_STREAM)
target_link_libraries(device_cudart_per_thread PRIVATE device_settings)

set(cuda_error_not_supported 801)

add_stand_in(device_cudart NAME cudart SOVERSION 13 DEFAULT_RESULT ${cuda_error_not_supported}
  SOURCES cudart/allocation.cpp cudart/devices.cpp cudart/errors.cpp cudart/handles.cpp
          cudart/kernels.cpp cudart/stream_calls.cpp cudart/torch_kernels.cpp
          $<TARGET_OBJECTS:device_cudart_per_thread>)
add_stand_in(device_driver NAME cuda SOVERSION 1 SOURCES driver/driver.cpp driver/virtual_memory.cpp)
add_stand_in(device_cublas NAME cublas SOVERSION 13 DEFAULT_RESULT 0 SOURCES math/cublas.cpp)
add_stand_in(device_cublas_lt NAME cublasLt SOVERSION 13 DEFAULT_RESULT 0
  SOURCES math/cublas_lt.cpp)
add_stand_in(device_cudnn NAME cudnn SOVERSION 9 DEFAULT_RESULT 0 SOURCES math/cudnn.cpp)

# In a folder of its own, for LD_LIBRARY_PATH: ddpdiag loads it, and `on-device` does not.
add_library(device_nvml SHARED nvml/nvml.cpp)
set_target_properties(device_nvml PROPERTIES
  OUTPUT_NAME nvidia-ml SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/nvml)
target_link_libraries(device_nvml PRIVATE device_settings device_core)
add_dependencies(simulated_device device_nvml)

find_file(DEVICE_REAL_nccl libnccl.so.2
  PATHS ${nvidia_packages} PATH_SUFFIXES nccl/lib NO_DEFAULT_PATH REQUIRED)
add_subdirectory(nccl)
add_subdirectory(releases)

set(LIBRARIES ${DEVICE_REAL_nccl} ${stand_ins} $<TARGET_FILE:device_nccl_bridge>)
list(JOIN LIBRARIES : LIBRARIES)
set(HOSTS_PLUGIN $<TARGET_FILE:device_nccl_hosts>)
set(on_device ${CMAKE_CURRENT_BINARY_DIR}/on-device)
configure_file(on-device.in on-device.in @ONLY)
file(GENERATE OUTPUT ${on_device} INPUT ${on_device}.in USE_SOURCE_PERMISSIONS)

# For programs that run under `on-device`.
add_library(device_libraries INTERFACE)
target_link_libraries(device_libraries INTERFACE
  device_settings ${DEVICE_REAL_nccl} ${DEVICE_REAL_cudart})
add_dependencies(device_libraries simulated_device)

add_subdirectory(tests)
