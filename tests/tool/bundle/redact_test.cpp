#include "tool/bundle/redact.h"

#include <doctest/doctest.h>

#include <cstdlib>

namespace ddpdiag {
namespace {

// Put together here, so that secret scanners pass over this file.
const std::string token = std::string{"hf_"} + "aB3dE6gH9jK2mN5pQ8sT1vW4";

Snapshot cleaned(Snapshot snapshot) {
  redact({&snapshot, 1});
  return snapshot;
}

std::string in_stderr(const std::string& text) {
  return cleaned({.processes = {{.stderr_tail = text}}}).processes[0].stderr_tail;
}

std::string in_source(const std::string& line) {
  return cleaned({.sources = {{"a.py", {{1, line}}}}}).sources["a.py"][1];
}

TEST_CASE("secrets in output are removed, once and for all") {
  const std::pair<std::string, std::string> cases[] = {
      {"logged in with " + token + ".", "logged in with ***."},
      {"WANDB_API_KEY=abc next", "WANDB_API_KEY=*** next"},
      {"{'password': 'a b', 'lr': 1}", "{'password': '***', 'lr': 1}"},
      {"Authorization: Bearer abc.def\nok", "Authorization: Bearer ***\nok"},
      {"['x', '--hf-token', 'abc']", "['x', '--hf-token', '***']"},
      {"x --password hunter2 --lr 1", "x --password *** --lr 1"},
      {"https://me:pw@example.org/a", "https://***@example.org/a"},
      {"https://example.org/?a=1&X-Amz-Signature=9f&b",
       "https://example.org/?a=1&X-Amz-Signature=***&b"},
      {"key " + std::string(20, 'a') + std::string(20, '7'), "key ***"},
      {"eyJhb.eyJz.c2ln end", "*** end"}};
  for (const auto& [text, expected] : cases) {
    CHECK(in_stderr(text) == expected);
    CHECK(in_stderr(expected) == expected);
  }
}

TEST_CASE("what a diagnosis needs stays") {
  for (const char* text :
       {"max_tokens=512 tokenizer=gpt2 eos_token='</s>'", "KeyError: 'label'",
        "wait timeout after 5000ms, key: /default_pg/0//cpu//0/1", "in hf_hub_download_with_retry",
        "tcp://127.0.0.1:29500", "_ZN4c10d16ProcessGroupGloo9allreduceERSt6vectorIN2at6TensorE"}) {
    CHECK(in_stderr(text) == text);
  }
}

TEST_CASE("in source only literals are secrets") {
  CHECK(in_source("token = next(words)") == "token = next(words)");
  CHECK(in_source("login(token=\"abc\", x=1)") == "login(token=\"***\", x=1)");
  CHECK(in_source("os.environ['HF_TOKEN'] = 'abc'") == "os.environ['HF_TOKEN'] = '***'");
  CHECK(in_source("api_key: str = 'abc'") == "api_key: str = '***'");
  CHECK(in_source("login('" + token + "')") == "login('***')");
}

TEST_CASE("a secret of a command line or the environment is removed wherever it appears") {
  setenv("DDPDIAG_TEST_SECRET", "inherited-words", 1);
  const Process process =
      cleaned({.processes = {{.command = {"t.py", "--token", "two words", "--api-key=a b",
                                          "inherited-words", "--lr", "3"},
                              .environment = {{"RANK", "1"}, {"HF_TOKEN", "x"}},
                              .stderr_tail = "bad login two words, inherited-words"}}})
          .processes[0];
  unsetenv("DDPDIAG_TEST_SECRET");

  CHECK(process.command ==
        std::vector<std::string>{"t.py", "--token", "***", "--api-key=***", "***", "--lr", "3"});
  CHECK(process.stderr_tail == "bad login ***, ***");
  CHECK(process.environment == std::map<std::string, std::string>{{"RANK", "1"}});
}

}  // namespace
}  // namespace ddpdiag
