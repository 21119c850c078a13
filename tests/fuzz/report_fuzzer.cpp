// Any file through all of `ddpdiag report`.
#include <sys/mman.h>

#include <cstdint>

#include "analyzers/diagnose.h"
#include "tool/bundle/redact.h"
#include "tool/import/import.h"
#include "tool/report/formats.h"
#include "tool/system/file.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace ddpdiag;
  const Descriptor file{memfd_create("input", 0)};
  write_all(file.get(), {reinterpret_cast<const char*>(data), size});
  const std::string path = "/proc/self/fd/" + std::to_string(file.get());
  Imported imported = import_paths({&path, 1});
  redact(imported.snapshots);
  const Diagnosis diagnosis = diagnose(imported.snapshots);
  for (const Format& format : formats()) format.render({imported.snapshots, diagnosis});
  return 0;
}
