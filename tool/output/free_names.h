// An output folder also holds its owner's files. These functions put a file there without replacing
// one: where `report.xml` is taken, they use `report.ddpdiag.xml`, then `report.ddpdiag-2.xml`.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace ddpdiag {

inline constexpr std::string_view spare_tag = "ddpdiag";
// For the owner's file, where ours must have its name.
inline constexpr std::string_view moved_tag = "moved";

// Number 0 is the path itself.
std::filesystem::path tagged(const std::filesystem::path& path, std::string_view tag, int number);
// The file's name without either tag.
std::string usual_name(const std::filesystem::path& path);
// The regular files beside `path` whose usual name is its name, sorted.
std::vector<std::filesystem::path> files_named_like(const std::filesystem::path& path);

// To `to`, or else to the first free name with that tag. Returns it. Throws Error.
std::filesystem::path move_to_free_name(const std::filesystem::path& from,
                                        const std::filesystem::path& to, std::string_view tag);

// A file that is whole on the disk, and has yet to get its name. Both steps throw Error.
class StagedFile {
 public:
  StagedFile(std::filesystem::path path, std::string_view bytes);
  StagedFile(const StagedFile&) = delete;
  ~StagedFile();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  // Returns the name that it got.
  [[nodiscard]] std::filesystem::path publish() const;
  void replace(const std::filesystem::path& own_file) const;

 private:
  std::filesystem::path path_;
  std::string temporary_;
};

}  // namespace ddpdiag
