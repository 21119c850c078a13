# The language level, and the `project_warnings` and `project_sanitizers` targets.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# -O3 compiles much more slowly, and only the shim has a hot path.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER env "CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}" "${CCACHE}")
endif()

add_library(project_warnings INTERFACE)
target_compile_options(project_warnings INTERFACE
  -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion
  # Designated initialisers leave out the fields that keep their defaults.
  -Wno-missing-field-initializers
  # GCC 12 reports these inside std::string and std::optional (GCC bugs 105329 and 80635).
  $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict -Wno-maybe-uninitialized>
  # Notes about how compilers older than any that we support passed arguments.
  $<$<CXX_COMPILER_ID:GNU>:-Wno-psabi>
  $<$<BOOL:${DDPDIAG_WERROR}>:-Werror>)

add_library(project_sanitizers INTERFACE)
if(DDPDIAG_SANITIZE)
  set(flags "-fsanitize=${DDPDIAG_SANITIZE}" -fno-sanitize-recover=all -fno-omit-frame-pointer)
  target_compile_options(project_sanitizers INTERFACE ${flags})
  # The sanitizers miss an empty optional, or an index past the size but within the capacity.
  target_compile_definitions(project_sanitizers INTERFACE _GLIBCXX_ASSERTIONS)
  target_link_options(project_sanitizers INTERFACE ${flags})
endif()
