pkg_check_modules(elfutils REQUIRED IMPORTED_TARGET libdw libelf)
pkg_check_modules(unwind REQUIRED IMPORTED_TARGET libunwind-generic libunwind-ptrace)
pkg_check_modules(archive REQUIRED IMPORTED_TARGET libarchive)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/tool/main\\.cpp$")
add_library(tool STATIC ${sources})
target_compile_definitions(tool PRIVATE DDPDIAG_VERSION="${PROJECT_VERSION}")
target_link_libraries(tool PUBLIC
  analyzers inject_shared nlohmann_json::nlohmann_json Threads::Threads
  PkgConfig::elfutils PkgConfig::unwind PkgConfig::archive)
ddpdiag_layer(tool ALLOW "(tool|analyzers|inject/shared)/.*" "generated/.*" FORBID ".*\\.\\./.*")

add_executable(ddpdiag main.cpp)
target_compile_definitions(ddpdiag PRIVATE DDPDIAG_VERSION="${PROJECT_VERSION}")
target_link_libraries(ddpdiag PRIVATE tool CLI11::CLI11)
set_target_properties(ddpdiag PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
install(TARGETS ddpdiag)
