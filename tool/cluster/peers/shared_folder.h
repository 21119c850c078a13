// Files in a folder that several hosts share. It relies on what NFS promises and no more: mkdir and
// rename are atomic, and opening a folder or file shows what others have closed. No lock, mapping,
// notification or timestamp is used.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "tool/system/io_process.h"

namespace ddpdiag {

// Names are relative to the board. Nothing throws or blocks: a failure is an absence, and so is all
// that is asked while the file server owes an answer.
class SharedFolder {
 public:
  explicit SharedFolder(std::string path) : path_{std::move(path)} {}

  // False if it cannot be made, or if another user could write to it.
  [[nodiscard]] bool open() const;

  // Of all who try, it succeeds for one.
  bool make_folder(const std::string& name) const;
  // False only if it was there already.
  bool claim(const std::string& name) const;
  // It appears whole or not at all.
  bool post(const std::string& name, std::string_view content = {}) const;
  [[nodiscard]] std::optional<std::string> read(const std::string& name) const;
  [[nodiscard]] std::set<std::string> list(const std::string& folder) const;

  void remove(const std::string& name) const;
  void remove_if_empty(const std::string& folder) const;

 private:
  std::optional<std::string> attempt(const IoProcess::Work& work, Seconds patience = 5) const;

  std::string path_;
  mutable IoProcess io_;
};

}  // namespace ddpdiag
