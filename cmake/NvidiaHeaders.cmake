# The `nvidia_headers` target: nccl.h, nvml.h and the CUDA runtime's headers, from NVIDIA's packages.
# pip installs those for its own builds, and otherwise they are fetched into the user's cache. An
# installed CUDA Toolkit is the last resort. With no headers the build fails: it never lacks hooks.

set(DDPDIAG_NVIDIA_PACKAGES "$ENV{DDPDIAG_NVIDIA_PACKAGES}" CACHE PATH
    "A folder into which pip installed the NVIDIA packages that pyproject.toml names")

function(fetch_nvidia_packages result)
  file(STRINGS "${PROJECT_SOURCE_DIR}/pyproject.toml" packages REGEX "^ *\"nvidia-")
  list(TRANSFORM packages REPLACE "[ \",]" "")
  string(SHA1 digest "${packages}")
  set(cache "$ENV{XDG_CACHE_HOME}")
  if(NOT cache)
    set(cache "$ENV{HOME}/.cache")
  endif()
  set(folder "${cache}/ddpdiag/headers-${digest}")
  set(${result} "${folder}" PARENT_SCOPE)
  if(EXISTS "${folder}")
    return()
  endif()
  message(STATUS "Fetching NVIDIA's headers")
  string(RANDOM unique)
  set(scratch "${cache}/ddpdiag/fetch-${unique}")
  execute_process(COMMAND python3 -m venv "${scratch}")
  execute_process(COMMAND "${scratch}/bin/python" -m pip install --quiet --disable-pip-version-check
    --no-deps --target "${scratch}/packages" ${packages} RESULT_VARIABLE status)
  if(status EQUAL 0)
    file(GLOB libraries "${scratch}/packages/nvidia/*/lib")
    file(REMOVE_RECURSE ${libraries})
    file(RENAME "${scratch}/packages" "${folder}" RESULT ignored)
  endif()
  file(REMOVE_RECURSE "${scratch}")
endfunction()

set(roots "${DDPDIAG_NVIDIA_PACKAGES}")
if(SKBUILD AND NOT roots)
  execute_process(COMMAND "${Python_EXECUTABLE}" -c
    "import nvidia; print(*(path + '/..' for path in nvidia.__path__), sep=';', end='')"
    OUTPUT_VARIABLE roots ERROR_QUIET)
endif()
if(NOT roots)
  fetch_nvidia_packages(roots)
endif()

set(hints)
foreach(root IN LISTS roots)
  list(APPEND hints "${root}/nvidia/nccl/include" "${root}/nvidia/cu13/include")
endforeach()
list(APPEND hints "$ENV{CUDA_HOME}/include" /usr/local/cuda/include)

add_library(nvidia_headers INTERFACE)
foreach(header nccl.h nvml.h cuda_runtime_api.h crt/host_defines.h nv/target)
  unset(folder)
  find_path(folder ${header} HINTS ${hints} PATH_SUFFIXES cccl NO_CACHE NO_CMAKE_FIND_ROOT_PATH
    NO_CMAKE_PATH NO_CMAKE_ENVIRONMENT_PATH)
  if(NOT folder)
    message(FATAL_ERROR "${header} was not found, and pip could not fetch it. Install the NVIDIA "
      "packages that pyproject.toml names into a folder, and give it as DDPDIAG_NVIDIA_PACKAGES.")
  endif()
  target_include_directories(nvidia_headers SYSTEM INTERFACE "${folder}")
endforeach()
