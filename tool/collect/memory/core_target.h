// A process as its core shows it. A core leaves out what was never changed, such as a library's
// code and symbols: that comes from the file of that path, if it is the same build.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tool/collect/memory/core_notes.h"
#include "tool/collect/memory/elf_symbols.h"

namespace ddpdiag {

// The ELF files under one folder. Each is opened once for all cores.
class LibraryFiles {
 public:
  explicit LibraryFiles(std::string root) : root_{std::move(root)} {}

  struct File {
    FoundFile found;
    ElfHandle elf{nullptr, nullptr};
    std::string_view bytes;
  };
  const File& at(const std::string& path);

 private:
  std::string root_;
  std::map<std::string, File> files_;
};

// Its clock is Unix time.
class CoreTarget final : public Target {
 public:
  // Throws Error.
  CoreTarget(Descriptor file, Seconds written_at, LibraryFiles& libraries);

  [[nodiscard]] const CoreNotes& notes() const { return notes_; }
  void set_parent(MemorySource* parent) { parent_ = parent; }

  // Words and variables that end in NULs, from the top of the main stack. Empty if that is lost.
  struct Invocation {
    std::string command;
    std::string environment;
  };
  Invocation invocation();

  // The thread that took the signal, as it stood before its handler ran.
  bool leave_handler(Address context) { return restore_context(notes_.threads[0], *this, context); }

  // By path: why a program or a library cannot be used. Those that a reader missed come first.
  std::vector<std::pair<std::string, std::string>> unusable_libraries();

  [[nodiscard]] int pid() const override { return notes_.pid; }
  [[nodiscard]] bool is_live() const override { return false; }
  int denial() override { return 0; }
  bool read(Address address, std::span<char> bytes) override;
  std::size_t read_some(Address address, std::span<char> bytes) override;
  const std::vector<Mapping>& mappings() override { return notes_.mappings; }
  std::string executable() override;
  FoundFile file_of(const Mapping& mapping) override;
  // A core does not hold the process's folder.
  std::optional<std::string> absolute_path(std::string_view) override { return std::nullopt; }
  std::optional<RestingThread> at_rest(int tid) override;
  int inner_id(int tid) override;
  Address robust_list(int tid) override;
  [[nodiscard]] Seconds now() const override { return written_at_; }
  [[nodiscard]] Seconds from_unix_time(Seconds time) const override { return time; }
  MemorySource* parent() override { return parent_; }

 private:
  struct MappedFile {
    std::vector<const Mapping*> mappings;
    std::optional<bool> is_elf;  // By its first page, if the core holds that.
    bool is_missed = false;
    bool is_checked = false;
    FoundFile found;
    std::string_view bytes;  // Empty unless it can be used.
  };

  Mapping* mapping_at(Address address);
  std::size_t read_stored(const Mapping& mapping, std::uint64_t offset, std::span<char> bytes);
  std::size_t read_part(const Mapping& mapping, std::uint64_t offset, std::span<char> bytes);
  std::string stored_of_file(const MappedFile& file, std::uint64_t offset, std::size_t size);
  void identify_files();
  bool is_same_build(const MappedFile& mapped, const LibraryFiles::File& file);
  MappedFile& checked(const std::string& path);

  Descriptor file_;
  Seconds written_at_;
  LibraryFiles& libraries_;
  CoreNotes notes_;
  std::map<int, const CoreThread*> threads_;
  std::map<int, Address> robust_lists_;
  std::map<std::string, MappedFile> files_;
  MemorySource* parent_ = nullptr;
};

}  // namespace ddpdiag
