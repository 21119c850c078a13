# Apart from the rest, so that the shim's tests build quickly under each sanitizer.
file(GLOB reader_sources CONFIGURE_DEPENDS collect/ring/*.cpp system/file.cpp
  bundle/known_secrets.cpp)
add_library(ring_reader STATIC ${reader_sources})
ddpdiag_compile_by_folder(ring_reader)
target_link_libraries(ring_reader PUBLIC
  analyzers inject_shared project_fmt project_warnings project_sanitizers)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(REMOVE_ITEM sources ${reader_sources} "${CMAKE_CURRENT_SOURCE_DIR}/main.cpp")
add_library(tool STATIC ${sources})
ddpdiag_compile_by_folder(tool)
target_link_libraries(tool PUBLIC
  analyzers ring_reader nlohmann_json::nlohmann_json Threads::Threads
  PkgConfig::elfutils PkgConfig::libunwind PkgConfig::libarchive PkgConfig::zlib
  $<LINK_ONLY:Iconv::Iconv>)
target_link_libraries(tool PRIVATE project_csv nvidia_headers ${CMAKE_DL_LIBS})
ddpdiag_layer(tool
  ORDER system text bundle output flight_recorder collect/proc collect/memory collect/ring
        collect/native collect/python collect/recorder collect/sampling collect/nccl collect/machine
        collect collect/discovery import report cluster/peers cluster/remote doctor run commands
  ALLOW "(tool|analyzers|inject/shared)/.*" "generated/.*" FORBID ".*\\.\\./.*")

# The HTML report's style sheet, as a string constant.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/html/report.css)
file(READ report/html/report.css css)
file(CONFIGURE OUTPUT generated/report_css.h @ONLY
  CONTENT "#pragma once\ninline constexpr const char* report_css = R\"css(@css@)css\";\n")
target_include_directories(tool PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")

set(version_source "${CMAKE_CURRENT_BINARY_DIR}/generated/version.cpp")
add_custom_target(version BYPRODUCTS "${version_source}" VERBATIM
  COMMAND "${CMAKE_COMMAND}" "-DROOT=${PROJECT_SOURCE_DIR}" "-DRELEASE=${PROJECT_VERSION}"
          "-DOUTPUT=${version_source}" -P "${PROJECT_SOURCE_DIR}/cmake/Version.cmake")
target_sources(tool PRIVATE "${version_source}")
set_source_files_properties("${version_source}" PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_executable(ddpdiag main.cpp)
target_link_libraries(ddpdiag PRIVATE tool CLI11::CLI11)
set_target_properties(ddpdiag PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
