// The command line. CLI11 is slow to compile, so only this file includes it: each command has an
// options struct and one function in commands/.
#include <CLI/CLI.hpp>

int main(int argc, char** argv) {
  CLI::App app{"Explains why a distributed PyTorch job hangs.", "ddpdiag"};
  app.set_version_flag("--version", "ddpdiag " DDPDIAG_VERSION);
  CLI11_PARSE(app, argc, argv);
}
