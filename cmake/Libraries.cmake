# The libraries that the tool needs. One message names all that are missing.

find_package(Threads REQUIRED)
find_package(Iconv REQUIRED)
find_package(fmt QUIET)
find_package(CLI11 QUIET)
find_package(nlohmann_json QUIET)
find_package(PkgConfig QUIET)
if(PkgConfig_FOUND)
  pkg_check_modules(elfutils QUIET IMPORTED_TARGET libdw libelf)
  pkg_check_modules(libunwind QUIET IMPORTED_TARGET libunwind-generic)
  pkg_check_modules(libarchive QUIET IMPORTED_TARGET libarchive)
  pkg_check_modules(zlib QUIET IMPORTED_TARGET zlib)
  pkg_check_modules(re2 QUIET re2)
endif()
# libcsv comes with no file for pkg-config or CMake.
find_path(libcsv_INCLUDE_DIR csv.h)
find_library(libcsv_LIBRARY csv)
if(libcsv_INCLUDE_DIR AND libcsv_LIBRARY)
  set(libcsv_FOUND ON)
endif()

set(missing)
foreach(library fmt CLI11 nlohmann_json PkgConfig elfutils libunwind libarchive zlib re2 libcsv)
  if(NOT ${library}_FOUND)
    list(APPEND missing ${library})
  endif()
endforeach()
if(missing)
  list(JOIN missing ", " missing)
  message(FATAL_ERROR "Not found: ${missing}. docs/install.md says how to get them, with or "
                      "without root. The wheel needs none of them.")
endif()

add_library(project_re2 INTERFACE)
target_include_directories(project_re2 SYSTEM INTERFACE ${re2_INCLUDE_DIRS})
target_link_libraries(project_re2 INTERFACE ${re2_LINK_LIBRARIES})

add_library(project_csv INTERFACE)
target_include_directories(project_csv SYSTEM INTERFACE "${libcsv_INCLUDE_DIR}")
target_link_libraries(project_csv INTERFACE "${libcsv_LIBRARY}")

add_library(project_fmt INTERFACE)
# From fmt 12, core.h no longer has fmt::format without it.
target_compile_definitions(project_fmt INTERFACE FMT_DEPRECATED_HEAVY_CORE)
if(DDPDIAG_PORTABLE)
  add_library(static_fmt STATIC packaging/static_fmt.cpp)
  target_include_directories(static_fmt SYSTEM PUBLIC
    "$<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>")
  target_link_libraries(project_fmt INTERFACE static_fmt -static-libstdc++ -static-libgcc)
else()
  target_link_libraries(project_fmt INTERFACE fmt::fmt)
endif()
