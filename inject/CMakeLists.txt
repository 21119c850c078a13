# What the tool shares with the shim: the ring's format and CPython's layouts.
add_library(inject_shared INTERFACE)
target_include_directories(inject_shared INTERFACE "${PROJECT_SOURCE_DIR}")

add_library(inject_settings INTERFACE)
target_link_libraries(inject_settings INTERFACE inject_shared project_warnings)
target_compile_options(inject_settings INTERFACE
  -fPIC -fvisibility=hidden -fvisibility-inlines-hidden -fno-rtti -ffunction-sections
  -fdata-sections -fno-plt -U_FORTIFY_SOURCE
  # A preloaded library may use static TLS, which never allocates.
  -ftls-model=initial-exec)

# Everything but the hooks, so that tests can link it without interposing on themselves.
file(GLOB core_sources CONFIGURE_DEPENDS record/*.cpp python/*.cpp system/*.cpp)
add_library(inject_core STATIC EXCLUDE_FROM_ALL ${core_sources})
target_link_libraries(inject_core PUBLIC inject_settings ${CMAKE_DL_LIBS} Threads::Threads
  project_sanitizers)

ddpdiag_layer(inject_core
  ORDER shared system python record hooks plugin
  ALLOW "inject/.*"
  FORBID "(inject/.*\\.\\.|fmt|nlohmann|CLI|elfutils|tool|analyzers)/.*"
         "fstream|iostream|map|memory|mutex|string|unordered_map")

# A sanitizer's runtime cannot be preloaded into PyTorch.
if(DDPDIAG_SANITIZE)
  return()
endif()

# The recorder is compiled again, and inlined into the hooks.
file(GLOB hook_sources CONFIGURE_DEPENDS hooks/*.cpp)
add_library(shim SHARED ${hook_sources} ${core_sources})
add_dependencies(shim inject_core_layer)
target_link_libraries(shim PRIVATE inject_settings nvidia_headers ${CMAKE_DL_LIBS} Threads::Threads)
include(CheckIPOSupported)
check_ipo_supported(RESULT can_inline_across_files LANGUAGES CXX)
set_property(TARGET shim PROPERTY INTERPROCEDURAL_OPTIMIZATION ${can_inline_across_files})
set(exports "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
# libgcc stays shared: with a static one, an exception that c10d throws through a hook aborts.
target_link_options(shim PRIVATE
  -static-libstdc++ -shared-libgcc "LINKER:--version-script=${exports}"
  LINKER:--no-undefined,--gc-sections,--as-needed,-Bsymbolic,-z,now,-z,nodelete)
set_target_properties(shim PROPERTIES
  OUTPUT_NAME ddpdiag LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}" LINK_DEPENDS "${exports}")

# NCCL loads it with dlopen. The shim defines what it calls.
add_library(nccl_plugin MODULE plugin/profiler.cpp)
target_link_libraries(nccl_plugin PRIVATE inject_shared project_warnings)
target_compile_options(nccl_plugin PRIVATE -fvisibility=hidden -fno-exceptions)
target_link_options(nccl_plugin PRIVATE -static-libstdc++ LINKER:--as-needed,-z,nodelete)
set_target_properties(nccl_plugin PROPERTIES
  OUTPUT_NAME ddpdiag-nccl LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
add_dependencies(shim nccl_plugin)
