#include "tool/commands/chosen_ranks.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "analyzers/detail/details.h"
#include "analyzers/job/job.h"
#include "analyzers/model/words.h"
#include "tool/report/formats.h"
#include "tool/report/tell.h"
#include "tool/system/file.h"

namespace ddpdiag {

RankSet parse_rank_list(std::string_view list) {
  constexpr std::size_t most = 1024;
  std::vector<Rank> ranks;
  for (std::size_t start = 0; start <= list.size();) {
    const std::string_view item = list.substr(start, list.find(',', start) - start);
    start += item.size() + 1;
    const std::size_t dash = item.find('-');
    const std::optional<int> first = small_number(item.substr(0, dash));
    const std::optional<int> last = dash == item.npos ? first : small_number(item.substr(dash + 1));
    if (!first || !last || *last < *first)
      throw Error{fmt::format("\"{}\" is not a list of ranks, such as 3 or 0,4-7", list)};
    if (ranks.size() + static_cast<std::size_t>(*last - *first) >= most)
      throw Error{fmt::format("\"{}\" is more than {}", list, counted(most, "rank"))};
    for (Rank rank = *first; rank <= *last; ++rank) ranks.push_back(rank);
  }
  return RankSet{std::move(ranks)};
}

std::string render_with_ranks(const std::string& format, Report report, const RankSet& ranks,
                              bool verbose) {
  const TextStyle style = style_for(STDOUT_FILENO, verbose);
  if (ranks.empty()) return render(format, report, style);
  const JobDiagnosis& job = report.diagnosis.job;
  const Details details = details_of(report.snapshots, job, ranks, verbose);
  const auto beyond = std::ranges::lower_bound(details.unseen, job.world_size);
  // Dumps and logs may not show how large their job was.
  if (beyond != details.unseen.end() && job.world_size > 0 && !job.ranks.empty() &&
      !job.ranks.front().process->imported) {
    throw Error{fmt::format("--rank {}: the job has only {}, counted from 0.", *beyond,
                            counted(job.world_size, "rank"))};
  }
  if (format != "text" && format != "json" && format != "html")
    tell(fmt::format("--rank adds nothing to {}: use text, json or html.", format));
  report.details = &details;
  return render(format, report, style);
}

}  // namespace ddpdiag
