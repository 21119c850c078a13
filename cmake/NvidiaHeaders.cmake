# The `nvidia_headers` target: nccl.h and the CUDA runtime's headers. They come from NVIDIA's Python
# packages under DDPDIAG_NVIDIA_PACKAGES or beside PyTorch, or else from an installed CUDA Toolkit.

set(DDPDIAG_NVIDIA_PACKAGES "$ENV{DDPDIAG_NVIDIA_PACKAGES}" CACHE PATH
    "A folder into which pip installed the packages of scripts/requirements-headers.txt")

set(package_roots ${DDPDIAG_NVIDIA_PACKAGES})
if(DDPDIAG_PYTHON)
  execute_process(
    COMMAND "${DDPDIAG_PYTHON}" -c "import sysconfig; print(sysconfig.get_path('purelib'))"
    OUTPUT_VARIABLE site_packages OUTPUT_STRIP_TRAILING_WHITESPACE)
  list(APPEND package_roots "${site_packages}")
endif()

set(hints)
foreach(root IN LISTS package_roots)
  list(APPEND hints "${root}/nvidia/nccl/include" "${root}/nvidia/cu13/include")
endforeach()
list(APPEND hints "$ENV{CUDA_HOME}/include" /usr/local/cuda/include)

find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${hints})
find_path(CUDART_INCLUDE_DIR cuda_runtime_api.h HINTS ${hints})
find_path(CUDA_CRT_INCLUDE_DIR crt/host_defines.h HINTS ${hints})
find_path(CUDA_CCCL_INCLUDE_DIR nv/target HINTS ${hints} PATH_SUFFIXES cccl)
if(NOT (NCCL_INCLUDE_DIR AND CUDART_INCLUDE_DIR AND CUDA_CRT_INCLUDE_DIR AND CUDA_CCCL_INCLUDE_DIR))
  message(FATAL_ERROR "nccl.h or the CUDA runtime's headers were not found. "
                      "Build with scripts/build, which fetches NVIDIA's packages.")
endif()

add_library(nvidia_headers INTERFACE)
target_include_directories(nvidia_headers SYSTEM INTERFACE
  "${NCCL_INCLUDE_DIR}" "${CUDART_INCLUDE_DIR}" "${CUDA_CRT_INCLUDE_DIR}" "${CUDA_CCCL_INCLUDE_DIR}")
