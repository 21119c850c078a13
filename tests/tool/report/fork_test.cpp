// The fork and its values in each format.
#include <doctest/doctest.h>

#include "analyzers/model/words.h"
#include "tool/report/html/page.h"
#include "tool/report/json.h"
#include "tool/report/junit.h"
#include "tool/report/markdown.h"
#include "tool/report/text.h"

using namespace ddpdiag;

TEST_CASE("every format shows the fork and each side's values, as text") {
  const Location fork{2, "/a/train.py", 39, "if d[\"<b>\"] != 0:"};
  const Finding finding{
      .culprits = {2},
      .rows = {{{0, 1}, "all_gather"}, {{2}, "all_reduce"}},
      .locations = {fork},
      .fork = fork,
      .values = {
          {"d[\"<b>\"]", {0, 1}, "3"}, {"n", {0}, "5"}, {"n", {1}, "6"}, {"d[\"<b>\"]", {2}, "0"}}};
  const Diagnosis diagnosis{.job = {.verdict = Verdict::deadlock, .findings = {finding}}};
  const Report report{{}, diagnosis};

  CHECK(holds(render_text(report, {}),
              "  They parted at train.py:39  if d[\"<b>\"] != 0:\n"
              "    ranks 0-1  d[\"<b>\"] = 3, n = 5 (rank 0) or 6 (rank 1)  all_gather\n"
              "    rank 2     d[\"<b>\"] = 0                                all_reduce\n"));
  CHECK(holds(render_json(report), "\"value\": \"0\""));
  for (const std::string& markup :
       {render_html(report), render_markdown(report), render_junit(report)}) {
    CHECK(holds(markup, "They parted at train"));
    CHECK(holds(markup, "n = 5"));
    CHECK_FALSE(holds(markup, "<b>\""));
    CHECK_FALSE(holds(markup, "<b>&quot;"));
  }
}
