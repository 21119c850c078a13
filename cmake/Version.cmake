# Writes the source of tool/system/version.h's constant. Each build runs it, to follow the commit:
# cmake -DROOT=... -DRELEASE=... -DOUTPUT=... -P Version.cmake

# git archive fills this in.
set(commit "$Format:%h$")
if(commit MATCHES "Format")
  execute_process(COMMAND git "--git-dir=${ROOT}/.git" rev-parse --short=7 HEAD
    OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(NOT commit STREQUAL "")
  string(APPEND RELEASE "+g${commit}")
endif()
file(CONFIGURE OUTPUT "${OUTPUT}" @ONLY CONTENT [[
#include "tool/system/version.h"
const char* const ddpdiag::build_version = "@RELEASE@";
]])
