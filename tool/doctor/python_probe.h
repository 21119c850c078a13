// Asks a Python what it is, and which libraries `import torch` loads.
#pragma once

#include <string>
#include <vector>

namespace ddpdiag {

struct PythonFacts {
  std::string implementation;  // "cpython".
  int major = 0;
  int minor = 0;
  std::string torch_version;  // Empty if it cannot be imported.
  std::string torch_error;
  std::vector<std::string> libraries;
};

// `python` is searched for on PATH. Throws Error if it cannot be run, or is no Python.
PythonFacts probe_python(const std::string& python);

}  // namespace ddpdiag
