#include "tool/report/output_folder.h"

#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>

#include "tool/bundle/bundle.h"
#include "tool/report/formats.h"
#include "tool/report/redacted_report.h"
#include "tool/system/file.h"

namespace ddpdiag {

void prepare_output_folder(const std::string& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) throw Error{fmt::format("cannot create the folder {}: {}", folder, error.message())};
  if (access(folder.c_str(), W_OK | X_OK) != 0) {
    throw errno_error(fmt::format("cannot write to the folder {}", folder));
  }
}

std::string write_output_folder(const std::string& folder, const Report& report) {
  prepare_output_folder(folder);
  const std::filesystem::path base{folder};
  const RedactedReport safe{report};
  // First, since the rest can be made from it if this process is killed or the disk fills up.
  write_file_atomically(base / bundle_file_name, make_bundle(safe.get().snapshots));
  for (const Format& format : formats()) {
    write_file_atomically(base / format.file_name, format.render(safe.get()));
  }
  return base / "report.html";
}

}  // namespace ddpdiag
