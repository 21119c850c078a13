#include "analyzers/program/error_handlers.h"

#include <algorithm>

#include "analyzers/model/words.h"

namespace ddpdiag {
namespace {

// c10d raises RuntimeError, and the Dist*Error types that derive from it.
bool names_c10d_error(std::string_view text) {
  return holds_any(text, {"except:", "RuntimeError", "BaseException", " Exception", "(Exception",
                          "DistError", "DistBackendError", "DistNetworkError", "DistStoreError"});
}

// One file's excerpt.
struct Excerpt {
  const std::map<int, std::string>& lines;
  const Outline& outline;

  [[nodiscard]] std::string text_of(const SourceStatement& statement) const {
    std::string text;
    for (auto line = lines.find(statement.first);
         line != lines.end() && line->first <= statement.last; ++line)
      text += line->second;
    return text.erase(0, text.find_first_not_of(" \t"));
  }

  // The first clause of a `try` that takes c10d's errors, or a `with` that suppresses them.
  [[nodiscard]] const SourceStatement* catcher_at(const SourceStatement& header) const {
    const std::string text = text_of(header);
    if (text.starts_with("with "))
      return holds(text, "suppress(") && names_c10d_error(text) ? &header : nullptr;
    if (!text.starts_with("try")) return nullptr;
    for (auto line = lines.upper_bound(header.last); line != lines.end(); ++line) {
      const SourceStatement* clause = outline.at(line->first);
      if (clause != nullptr && clause->head == header.first &&
          clause->block == BlockKind::handler && names_c10d_error(text_of(*clause)))
        return clause;
    }
    return nullptr;
  }

  // It raises or exits, either always or for all but a lack of memory.
  [[nodiscard]] bool passes_error_on(const SourceStatement& handler) const {
    const auto ends = [](const SourceStatement& one) {
      return one.jump == Jump::raises || one.jump == Jump::exits;
    };
    if (handler.block != BlockKind::handler) return false;
    const auto body = outline.inside(handler);
    if (std::ranges::none_of(body, ends)) return ends(handler);
    for (const SourceStatement& one : body) {
      if (holds_any(text_of(one), {"out of memory", "OutOfMemory", "is_oom"})) return true;
      if (ends(one) && one.parent == handler.first && one.block == BlockKind::none) return true;
      if (one.jump != Jump::none && !ends(one)) break;
    }
    return false;
  }

  // Nothing but clean-up follows the statement in its block.
  [[nodiscard]] bool is_last(const SourceStatement& statement) const {
    return std::none_of(lines.upper_bound(statement.last), lines.end(), [&](const auto& line) {
      const SourceStatement* later = outline.at(line.first);
      return later != nullptr && later->parent == statement.parent &&
             later->head != statement.head &&
             !holds_any(text_of(*later), {"destroy_process_group", "cleanup("});
    });
  }

  [[nodiscard]] bool only_reports(const SourceStatement& handler) const {
    const auto body = outline.inside(handler);
    return handler.block == BlockKind::handler && !body.empty() &&
           std::ranges::all_of(body, [&](const SourceStatement& one) {
             const std::string text = text_of(one);
             return holds_any(text.substr(0, text.find('(')),
                              {"print", "log", "destroy_process_group", "cleanup"});
           });
  }
};

}  // namespace

bool aborts_group(std::string_view line) {
  return holds_any(line, {"_abort_process_group", "ncclCommAbort", ".abort(", ".abort)", ".abort,",
                          "._abort("}) &&
         !holds(line, "os.abort");
}

std::optional<Frame> ErrorHandlers::survivor_of(const Stack& stack) const {
  // A handler that only prints what ended the training loop, or the script's last call, is the
  // program's end, unless a loop around it tries again.
  std::optional<Frame> reporter;
  bool has_left_loop = false;
  for (const Frame& frame : user_frames(split_at_fork(stack).own)) {
    const Outline outline{sources_, frame.file};
    const Excerpt excerpt{outline.lines(), outline};
    for (const SourceStatement* header : outline.around(frame.line)) {
      if (header->block == BlockKind::loop && reporter) return reporter;
      has_left_loop |= header->block == BlockKind::loop;
      const SourceStatement* catcher = reporter ? nullptr : excerpt.catcher_at(*header);
      if (catcher == nullptr || excerpt.passes_error_on(*catcher)) continue;
      reporter = Frame{frame.file, catcher->first};
      const bool ends_script =
          (frame.function == "<module>" || frame.function == "main") && excerpt.is_last(*header);
      if (!(has_left_loop || ends_script) || !excerpt.only_reports(*catcher)) return reporter;
    }
  }
  return std::nullopt;
}

std::optional<Frame> ErrorHandlers::abort_near(const Stack& stack) const {
  for (const Frame& frame : user_frames(stack)) {
    const Outline outline{sources_, frame.file};
    for (const auto& [number, text] : outline.lines()) {
      if (aborts_group(text.substr(0, text.find('#')))) return Frame{frame.file, number};
    }
  }
  return std::nullopt;
}

}  // namespace ddpdiag
