#include "tool/report/saved_report.h"

#include <doctest/doctest.h>
#include <fmt/core.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "analyzers/model/words.h"

namespace ddpdiag {

TEST_CASE("the schema lists the causes of the table") {
  const auto schema = nlohmann::json::parse(std::ifstream{"../docs/report.schema.json"});
  const std::vector<std::string> names = schema["$defs"]["finding"]["properties"]["cause"]["enum"];

  CHECK(std::ranges::is_permutation(names, cause_names));
}

TEST_CASE("a saved report is read with any cause of the table") {
  for (const std::string_view name : cause_names) {
    const SavedReport report{fmt::format(
        R"({{"schema": 1, "verdict": "failed", "findings": [{{"cause": "{}"}}]}})", name)};

    CHECK(name_of(report.get().diagnosis.job.root_cause().cause) == name);
  }
}

}  // namespace ddpdiag
