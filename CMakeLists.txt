cmake_minimum_required(VERSION 3.22)
project(ddpdiag VERSION 0.1.0 LANGUAGES C CXX)

option(DDPDIAG_WERROR "Treat warnings as errors" OFF)
option(DDPDIAG_TESTS "Build the tests" ON)
set(DDPDIAG_SANITIZE "" CACHE STRING "Sanitizers for the tool and the unit tests")
set(DDPDIAG_PYTHON "$ENV{DDPDIAG_PYTHON}" CACHE FILEPATH "A Python with PyTorch, for the tests")

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
include(GNUInstallDirs)
include(CompilerSettings)
include(Layers)
include(NvidiaHeaders)

find_package(fmt REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

add_subdirectory(inject)
add_subdirectory(analyzers)
add_subdirectory(tool)

install(DIRECTORY man/ DESTINATION "${CMAKE_INSTALL_MANDIR}/man1")

if(DDPDIAG_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
