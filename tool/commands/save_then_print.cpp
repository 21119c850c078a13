#include "tool/commands/save_then_print.h"

#include <exception>

#include "tool/report/ci.h"
#include "tool/report/output_folder.h"
#include "tool/report/tell.h"
#include "tool/system/file.h"

namespace ddpdiag {

void save_then_print(const std::string& folder, const Report& report,
                     const std::function<void(const std::string& saved_path)>& print) {
  SavedFiles saved;
  std::exception_ptr failure;
  try {
    if (!folder.empty()) saved = save_report(folder, report);
  } catch (const Error&) {
    failure = std::current_exception();
  }
  publish_to_ci(report);
  for (const std::string& note : saved.notes) tell(note);
  print(saved.path);
  if (failure) std::rethrow_exception(failure);
}

}  // namespace ddpdiag
