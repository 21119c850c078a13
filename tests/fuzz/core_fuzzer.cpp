// A core, through its readers and the analysis. No file that it names is found.
#include <sys/mman.h>

#include <cstdint>

#include "analyzers/diagnose.h"
#include "tool/bundle/redact.h"
#include "tool/collect/cores.h"
#include "tool/report/formats.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace ddpdiag;
  std::vector<CoreFile> files;
  files.push_back({.name = "core", .file = Descriptor{memfd_create("core", 0)}, .written_at = 1e9});
  write_all(files.front().file.get(), {reinterpret_cast<const char*>(data), size});
  std::vector<std::string> problems;
  std::vector<Snapshot> snapshots = read_cores(std::move(files), "/dev/null/", problems);
  redact(snapshots);
  const Diagnosis diagnosis = diagnose(snapshots);
  for (const Format& format : formats()) format.render({snapshots, diagnosis});
  return 0;
}
