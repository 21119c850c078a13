file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(analyzers STATIC ${sources})
ddpdiag_compile_by_folder(analyzers)
target_include_directories(analyzers PUBLIC "${PROJECT_SOURCE_DIR}")
target_link_libraries(analyzers PUBLIC project_fmt project_re2 project_warnings project_sanitizers)

# Pure functions over the model: no I/O, no clock, no /proc, no library but fmt and RE2.
ddpdiag_layer(analyzers
  ORDER model libraries program job progress evidence edit blame explain causes logs pace machine
        detail
  ALLOW "analyzers/.*" "inject/shared/cuda_errors\\.h"
  FORBID "[a-z_]+\\.h" "(analyzers/.*\\.\\.|sys|linux|nlohmann|CLI|elfutils|tool)/.*"
         "fmt/(os|ostream|chrono)\\.h" "cstdio|ctime|chrono|filesystem|fstream|iostream|thread")
