cmake_minimum_required(VERSION 3.22)
project(ddpdiag VERSION 0.3.0 LANGUAGES C CXX)

option(DDPDIAG_WERROR "Treat warnings as errors" OFF)
option(DDPDIAG_TESTS "Build the tests" OFF)
option(DDPDIAG_UNITY "Compile each folder as one file" ON)
option(DDPDIAG_PORTABLE "Need no C++ runtime on the target system" OFF)
set(DDPDIAG_SANITIZE "" CACHE STRING "Sanitizers for the tool and the unit tests")
set(DDPDIAG_PYTHON "$ENV{DDPDIAG_PYTHON}" CACHE FILEPATH "A Python with PyTorch, for the tests")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")

include(CompilerSettings)
include(Layers)
include(UnityBuild)
include(NvidiaHeaders)
include(Libraries)

add_subdirectory(inject)
add_subdirectory(analyzers)
add_subdirectory(tool)

add_subdirectory(packaging)

if(DDPDIAG_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
