#include "tool/bundle/redact.h"

#include <doctest/doctest.h>

#include <cstdlib>
#include <random>

#include "tool/bundle/known_secrets.h"

namespace ddpdiag {
namespace {

// Put together here, so that secret scanners pass over this file.
const std::string token = std::string{"hf_"} + "aB3dE6gH9jK2mN5pQ8sT1vW4";

Snapshot cleaned(Snapshot snapshot) {
  redact({&snapshot, 1});
  return snapshot;
}

Printed saying(const std::string& message) { return {.exceptions = {{{"Error", message}}}}; }
std::string said_by(const Process& process) {
  return process.printed.exceptions.at(0).exception.message;
}

std::string in_message(const std::string& text) {
  return said_by(cleaned({.processes = {{.printed = saying(text)}}}).processes[0]);
}

std::string with_variable(const char* entry, const std::string& text) {
  secrets_of_environments().learn_variable(entry);
  std::string result = in_message(text);
  secrets_of_environments() = {};
  return result;
}

std::string in_source(const std::string& line) {
  return cleaned({.sources = {.lines = {{"a.py", {{1, line}}}}}}).sources.lines["a.py"][1];
}

std::string in_quoted_source(const std::string& line) {
  const Process process{.threads = {{.python = {{"a.py", 1}}}}};
  return cleaned({.processes = {process}, .sources = {.lines = {{"a.py", {{1, line}}}}}})
      .sources.lines["a.py"][1];
}

using Words = std::vector<std::string>;

TEST_CASE("hidden arguments show which processes of a host had the same, unless they are secrets") {
  const auto given = [](const std::string& mode, const std::string& key) {
    return Process{.command = {"python", "a.py", "--mode", mode, "--api-key=" + key}};
  };
  const Snapshot once =
      cleaned({.processes = {given("fast", "one"), given("slow", "two"), given("fast", "three")}});
  for (const Snapshot& snapshot : {once, cleaned(once)}) {
    CHECK(snapshot.processes[0].command == given("***", "***").command);
    CHECK(snapshot.processes[1].command == given("***#2", "***").command);
    CHECK(snapshot.processes[2].command == given("***", "***").command);
  }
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
      {"postgres://me:a/b@db:5432/x", "postgres://***@db:5432/x"},
      {"x --db-pass abc wandb.key=def", "x --db-pass *** wandb.key=***"},
      {"['curl', '-u', 'me:abc']", "['curl', '-u', '***']"},
      {"Cookie: a=b; c=d\nMYSQL_PWD=abc", "Cookie: ***\nMYSQL_PWD=***"},
      {"auth=('me', 'abc') failed", "auth=(***) failed"},
      {"eyJhb.eyJz.c2ln end", "*** end"}};
  for (const auto& [text, expected] : cases) {
    CHECK(in_message(text) == expected);
    CHECK(in_message(expected) == expected);
  }
}

TEST_CASE("what a diagnosis needs stays") {
  for (const char* text :
       {"max_tokens=512 tokenizer=gpt2 eos_token='</s>'", "KeyError: 'label'",
        "wait timeout after 5000ms, key: /default_pg/0//cpu//0/1", "in hf_hub_download_with_retry",
        "in the backward pass: rank 3", "python -u train.py", "https://example.org/@me",
        "tcp://127.0.0.1:29500", "_ZN4c10d16ProcessGroupGloo9allreduceERSt6vectorIN2at6TensorE"}) {
    CHECK(in_message(text) == text);
  }
}

TEST_CASE("paths, hosts, addresses, hashes and long names are no random words") {
  for (const char* text :
       {"/hub/models--Qwen--Qwen2.5-7B/snapshots/d149729398750b98c0af14eb82c78cfe92750796/a.bin",
        "/tmp/torchelastic_k3v9x_q1/none_8zq2w7xj/attempt_0/1/error.json",
        "runs/3f2a9c1e-77b0-4d15-a2c8-90e1b6f4d7aa/events",
        "s3://corpus/v2/0c4d2e9f8a7b6c5d4e3f2a1b0c9d8e7f/part-00017",
        "trainer-7d9f8b6c5d-x2x9z and ip-10-0-12-34.ec2.internal",
        "a41f0c9e2b7d4c68b1e05f3a9d27c8e4-19.elb.example.com:443",
        "[fe80::1c2b:9aff:fe3d:77e1]:4021 0000:3b:00.0 libc.so.6+0x7f3a9c01d2e0",
        "commHash 0x9e3b7c41d2a8f065 commId 0xb1c47e09a35d62f8 communicator 5e2f1a9b3c7d4e6f",
        "[PG ID 2 PG GUID 5f3a9c1b7e5a2d4c689e017b4d2a6c8f13aa01bc Rank 1]",
        "GPU-8d1c2f3a-5b6e-47f0-9a1d-c3e2b4f5a697",
        "CUBLAS_STATUS_NOT_INITIALIZED in cublasLtMatmulAlgoGetHeuristic",
        "ncclDevKernel_AllReduce_Sum_bf16_RING_LL Qwen2VLForConditionalGeneration",
        "meta-llama/Llama-3.1-405B-Instruct-FP8 NativeBatchNormBackward0"}) {
    CHECK(in_message(text) == text);
  }
}

TEST_CASE("a random word stays where it names the job's folder") {
  const std::string text = "no /builds/k7Qz2Xw9Lp4Rv8Tn3Yb6/data";
  const Process process{.directory = "/builds/k7Qz2Xw9Lp4Rv8Tn3Yb6", .printed = saying(text)};

  CHECK(said_by(cleaned({.processes = {process}}).processes[0]) == text);
  CHECK(in_message(text) != text);
}

TEST_CASE("a random word is masked, alone and in a URL") {
  const std::string digits = "0123456789";
  const std::string lower = "abcdefghijklmnopqrstuvwxyz";
  const std::string upper = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
  const std::pair<std::string, std::size_t> kinds[] = {{digits + "abcdef", 32},
                                                       {digits + lower, 32},
                                                       {digits + upper, 32},
                                                       {lower + upper, 24},
                                                       {digits + lower + upper, 24},
                                                       {digits + lower + upper + "-_", 35},
                                                       {digits + lower + upper + "+/", 40}};
  std::mt19937 random{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same words each time.
  for (const auto& [alphabet, size] : kinds) {
    int kept = 0;
    for (int draw = 0; draw < 200; ++draw) {
      std::string key;
      while (key.size() < size) key += alphabet[random() % alphabet.size()];
      const char* lead = draw % 2 == 0 ? "refused " : "for https://example.org/hooks/";
      kept += in_message(lead + key + " today").find(key) != std::string::npos ? 1 : 0;
    }
    const std::string letters = alphabet;  // A lambda cannot capture a binding.
    INFO(letters);
    CHECK(kept <= 2);
  }
}

TEST_CASE("the parts of a variable's value are masked, and its hosts and paths are not") {
  const std::array<const char*, 3> cases[] = {
      {"ALERTS=https://chat.test/in/quiet-owl", "host='chat.test' with url: /in/quiet-owl (",
       "host='chat.test' with url: /*** ("},
      {"ALERTS=https://chat.test/in/quiet-owl", "at https://chat.test/in/quiet-owl",
       "at https://chat.test/***"},
      {"DB=postgres://me:tulips@database.test/runs", "database.test refused tulips",
       "database.test refused ***"},
      {"ODBC=Server=db;Pwd=tulips;Port=1", "db refused tulips", "db refused ***"},
      {R"(CONFIG={"client_secret": "tulips", "n": 1})", "bad tulips", "bad ***"},
      {"X_API_KEY=k-8Zq2Lw7Rb4Xn9Vc3", "bad key k-8Zq2Lw7R...", "bad key ***..."},
      {"X_API_KEY=k-8Zq2Lw7Rb4Xn9Vc3", "ending in b4Xn9Vc3", "ending in ***"},
      {"DB_PASSWORD_PROD=tulips", "bad tulips", "bad ***"},
      {"HEAD_NODE=gpu-node-17", "gpu-node-17 is down", "gpu-node-17 is down"},
      {"TRACKER=http://tracker.test:5000", "http://tracker.test:5000", "http://tracker.test:5000"},
      {"MIRROR=https://a.test/huggingface", "/c/huggingface/x", "/c/huggingface/x"},
      {"DATA_DIR=corpora/web", "no corpora/web", "no corpora/web"}};
  for (const auto& [entry, text, expected] : cases) CHECK(with_variable(entry, text) == expected);
}

TEST_CASE("in source only literals are secrets") {
  CHECK(in_source("token = next(words)") == "token = next(words)");
  CHECK(in_source("login(token=\"abc\", x=1)") == "login(token=\"***\", x=1)");
  CHECK(in_source("os.environ['HF_TOKEN'] = 'abc'") == "os.environ['HF_TOKEN'] = '***'");
  CHECK(in_source("api_key: str = 'abc'") == "api_key: str = '***'");
  CHECK(in_source("login('" + token + "')") == "login('***')");
}

TEST_CASE("strings and comments stay only where a report may quote them") {
  CHECK(in_source("connect('db', \"a\\\"b\", cfg['port'])  # abc") ==
        "connect('***', \"***\", cfg['port'])");
  CHECK(in_source("if mode == 'eval':") == "if mode == 'eval':");
  CHECK(in_quoted_source("open('data.bin')  # slow") == "open('data.bin')  # slow");
  CHECK(in_quoted_source("get(url, auth=('me', 'abc'))") == "get(url, auth=('***', '***'))");
  CHECK(in_quoted_source("connect('db', 'x7Kq92mPz41')") == "connect('db', '***')");
  const Sources sources =
      cleaned({.sources = {.lines = {{"a.py", {{1, "x = '''a"}, {2, "  if b"}, {3, "c''' + y"}}},
                                     {"a.cu", {{1, "#if A // b"}, {2, "f(/* c */ \"d\");"}}}}}})
          .sources;
  CHECK(sources.lines ==
        decltype(sources.lines){{"a.py", {{1, "x = '''***"}, {2, "  ***"}, {3, "***''' + y"}}},
                                {"a.cu", {{1, "#if A"}, {2, "f(/*****/ \"***\");"}}}});
}

TEST_CASE("a condition's value is left out if its name or its key may be a secret") {
  const Process process{.values = {{.values = {{"tokens", "7"},
                                               {"loss", "0.123456789012345678"},
                                               {"self.api_token", "1234"},
                                               {"seen['x7Kq92mPz41aB8cD3eF5gH']", "1"}}}}};

  CHECK(cleaned({.processes = {process}}).processes[0].values[0].values ==
        std::map<std::string, std::string>{{"tokens", "7"}, {"loss", "0.123456789012345678"}});
}

TEST_CASE("of a command line stay the programs, the options' names and short numbers") {
  const std::pair<Words, Words> cases[] = {
      {{"accelerate", "launch", "--nnodes=2:4", "t.py", "abc", "--lr", "3e-4", "--name", "abc",
        "a.b=c"},
       {"accelerate", "launch", "--nnodes=2:4", "t.py", "***", "--lr", "3e-4", "--name", "***",
        "a.b=***"}},
      {{"mysql", "-pswordfish", "-u", "me:abc", "--pin-key", "1234", "YWJjZA=="},
       {"mysql", "-p***", "-u", "***", "--pin-key", "***", "***"}},
      {{"bash", "-c", "A=b python -m pkg --note 'c d'"},
       {"bash", "-c", "A=*** python -m pkg --note ***"}},
      {{"torchrun", "--local-addr", "node7", "t.py", "--data", "/data/c4", "--peer=10.0.0.2:80",
        "--amp", "true", "--hook", "/a/b"},
       {"torchrun", "--local-addr", "node7", "t.py", "--data", "/data/c4", "--peer=10.0.0.2:80",
        "--amp", "true", "--hook", "***"}},
      {{"pytest", "-xvs", "tests/"}, {"pytest", "-xvs", "tests/"}}};
  for (const auto& [command, expected] : cases) {
    CHECK(cleaned({.command = command}).command == expected);
    CHECK(cleaned({.command = expected}).command == expected);
  }
}

TEST_CASE("any variable of the job may be a secret, unless its value is shown anyway") {
  for (const char* entry : {"DSN=correcthorse", "DB_PW=tiny", "USER=alexandra", "KIND=distributed"})
    secrets_of_environments().learn_variable(entry);
  const Snapshot snapshot = cleaned(
      {.processes = {{.directory = "/home/alexandra",
                      .printed = saying(
                          "torch.distributed.Error: 'correcthorse', tiny, destiny, alexandra")}}});
  secrets_of_environments() = {};

  CHECK(said_by(snapshot.processes[0]) ==
        "torch.distributed.Error: '***', ***, destiny, alexandra");
}

TEST_CASE("a secret of a command line or the environment is removed wherever it appears") {
  setenv("DDPDIAG_TEST_SECRET", "inherited-words", 1);
  const Process process =
      cleaned({.processes = {{.command = {"t.py", "--token", "two words", "--api-key=a b",
                                          "inherited-words", "--lr", "3"},
                              .environment = {{"RANK", "1"}, {"HF_TOKEN", "x"}},
                              .printed = saying("bad login two words, inherited-words")}}})
          .processes[0];
  unsetenv("DDPDIAG_TEST_SECRET");

  CHECK(process.command ==
        std::vector<std::string>{"t.py", "--token", "***", "--api-key=***", "***", "--lr", "3"});
  CHECK(said_by(process) == "bad login ***, ***");
  CHECK(process.environment == std::map<std::string, std::string>{{"RANK", "1"}});
}

}  // namespace
}  // namespace ddpdiag
