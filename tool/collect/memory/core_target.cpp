#include "tool/collect/memory/core_target.h"

#include <fmt/core.h>
#include <gelf.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "tool/collect/proc/system_call_table.h"

namespace ddpdiag {
namespace {

constexpr std::size_t first_page = 4096;
constexpr std::size_t max_invocation_bytes = 8 << 20;  // The kernel allows 6 MiB.
constexpr std::size_t max_invocation_words = 1 << 17;

#if defined(__aarch64__)
constexpr std::string_view system_call_code{"\x01\x00\x00\xd4", 4};
#else
constexpr std::string_view system_call_code = "\x0f\x05";
#endif

std::string bytes_at(Target& target, Address address, std::size_t size) {
  std::string bytes(size, '\0');
  bytes.resize(target.read_some(address, bytes));
  return bytes;
}

// Empty unless all could be read.
std::vector<Address> words_at(Target& target, Address address, std::size_t count) {
  std::vector<Address> words(count);
  if (!target.read(address, {reinterpret_cast<char*>(words.data()), count * sizeof(Address)}))
    words.clear();
  return words;
}

// The C library sets the number just before the call: `mov $N, %eax`, or `xor %eax, %eax` for 0.
long number_in_code(Target& target, Address call) {
  constexpr std::size_t reach = 48;
  const std::string code = bytes_at(target, call - reach, reach);
  if (code.ends_with("\x31\xc0")) return 0;
  for (std::size_t at = code.size(); at-- > 4;) {
    std::int32_t number = 0;
    std::memcpy(&number, &code[at - 3], sizeof number);
    if (code[at - 4] == '\xb8' && number > 0 && find_system_call(number) != nullptr) return number;
  }
  return SYS_restart_syscall;
}

// The signal woke every thread. One that slept is left with a result that says so, or else at the
// call's instruction, to make it again. -1 for any other.
long interrupted_call(Target& target, const CoreThread& thread) {
  constexpr std::int64_t interruptions[] = {-EINTR, -512, -513, -514, -516};  // ERESTARTSYS, ...
  const auto is_call = [&](Address address) {
    return bytes_at(target, address, system_call_code.size()) == system_call_code;
  };
  const SleepPoint& point = thread.stood.point;
  Address call = point.program_counter - system_call_code.size();
  long number = point.system_call;
  if (std::ranges::count(interruptions, thread.result) == 0) {
    call = point.program_counter;
    if (!is_call(call) && (number < 0 || thread.result != number)) return -1;
    if (number < 0) number = thread.result;
    if (number == SYS_sched_yield) return -1;
  } else if (number < 0 && !is_call(call)) {
    return -1;
  }
  // A sleep that was stopped once goes on under another number, and a handler's context has none.
  return number < 0 || number == SYS_restart_syscall ? number_in_code(target, call) : number;
}

}  // namespace

const LibraryFiles::File& LibraryFiles::at(const std::string& path) {
  const auto [entry, is_new] = files_.try_emplace(path);
  File& file = entry->second;
  if (!is_new) return file;
  // An upgrade may have put the same build back.
  constexpr std::string_view deleted = " (deleted)";
  const std::string ours =
      root_ + (path.ends_with(deleted) ? path.substr(0, path.size() - deleted.size()) : path);
  file.elf = open_elf(ours);
  std::size_t size = 0;
  if (const char* bytes = file.elf ? elf_rawfile(file.elf.get(), &size) : nullptr) {
    file.bytes = {bytes, size};
    file.found.path = ours;
  } else if (access(ours.c_str(), R_OK) == 0) {
    file.found.problem = "it is no ELF file";
  } else {
    file.found.problem = errno == ENOENT ? "it is missing" : std::strerror(errno);
  }
  return file;
}

CoreTarget::CoreTarget(Descriptor file, Seconds written_at, LibraryFiles& libraries)
    : file_{std::move(file)},
      written_at_{written_at},
      libraries_{libraries},
      notes_{read_core_notes(file_.get())} {
  for (const CoreThread& thread : notes_.threads) threads_[thread.tid] = &thread;
  for (const auto& [key, name] : {std::pair{AT_RANDOM, "[stack]"}, {AT_SYSINFO_EHDR, "[vdso]"}}) {
    if (Mapping* mapping = mapping_at(notes_.auxiliary[key])) mapping->path = name;
  }
  identify_files();
}

Mapping* CoreTarget::mapping_at(Address address) {
  const auto found = std::ranges::upper_bound(notes_.mappings, address, {}, &Mapping::end);
  return found != notes_.mappings.end() && found->start <= address ? &*found : nullptr;
}

std::size_t CoreTarget::read_stored(const Mapping& mapping, std::uint64_t offset,
                                    std::span<char> bytes) {
  const StoredPart& stored = notes_.stored[&mapping - notes_.mappings.data()];
  if (offset >= stored.size) return 0;
  const ssize_t got = pread(file_.get(), bytes.data(), std::min(bytes.size(), stored.size - offset),
                            static_cast<off_t>(stored.offset + offset));
  return std::max<ssize_t>(got, 0);
}

// What was cut off the core had been changed, unless it is a file's first page.
std::size_t CoreTarget::read_part(const Mapping& mapping, std::uint64_t offset,
                                  std::span<char> bytes) {
  bytes = bytes.first(std::min(bytes.size(), mapping.end - mapping.start - offset));
  if (const std::size_t got = read_stored(mapping, offset, bytes); got > 0) return got;
  const bool is_lost = offset < notes_.stored[&mapping - notes_.mappings.data()].size;
  if (!mapping.is_file() || (is_lost && (mapping.file_offset != 0 || mapping.is_writable)))
    return 0;
  MappedFile& file = checked(mapping.path);
  file.is_missed = true;
  const std::uint64_t at = mapping.file_offset + offset;
  if (at >= file.bytes.size()) return 0;
  const std::size_t got = file.bytes.copy(bytes.data(), bytes.size(), at);
  // A file's last page is filled up with zeros.
  const std::size_t rest = std::min(bytes.size() - got, -(at + got) % first_page);
  std::fill_n(bytes.data() + got, rest, '\0');
  return got + rest;
}

std::size_t CoreTarget::read_some(Address address, std::span<char> bytes) {
  std::size_t total = 0;
  while (total < bytes.size()) {
    const Mapping* mapping = mapping_at(address + total);
    if (mapping == nullptr || !mapping->is_readable) break;
    const std::size_t got =
        read_part(*mapping, address + total - mapping->start, bytes.subspan(total));
    if (got == 0) break;
    total += got;
  }
  return total;
}

bool CoreTarget::read(Address address, std::span<char> bytes) {
  return read_some(address, bytes) == bytes.size();
}

// As much as the core itself holds.
std::string CoreTarget::stored_of_file(const MappedFile& file, std::uint64_t offset,
                                       std::size_t size) {
  for (const Mapping* mapping : file.mappings) {
    const std::uint64_t inside = offset - mapping->file_offset;
    if (offset < mapping->file_offset || inside >= mapping->end - mapping->start) continue;
    std::string bytes(size, '\0');
    bytes.resize(read_stored(*mapping, inside, bytes));
    return bytes;
  }
  return {};
}

// The kernel keeps the first page of each ELF file, with its headers and mostly its build id.
void CoreTarget::identify_files() {
  for (const Mapping& mapping : notes_.mappings) {
    if (mapping.is_file()) files_[mapping.path].mappings.push_back(&mapping);
  }
  for (auto& [path, file] : files_) {
    const std::string page = stored_of_file(file, 0, first_page);
    if (!page.empty()) file.is_elf = page.starts_with(ELFMAG);
    const std::string identity = fmt::format("{:x}", std::hash<std::string>{}(page));
    for (const Mapping* mapping : file.mappings)
      notes_.mappings[mapping - notes_.mappings.data()].identity = identity;
  }
}

// Stripping a file changes its ELF header, and nothing else that is loaded.
bool CoreTarget::is_same_build(const MappedFile& mapped, const LibraryFiles::File& file) {
  const auto agrees = [&](std::uint64_t offset, std::size_t size) {
    const std::string stored = stored_of_file(mapped, offset, std::min(size, first_page));
    return offset <= file.bytes.size() && file.bytes.substr(offset).starts_with(stored);
  };
  GElf_Phdr segment;
  for (int index = 0; gelf_getphdr(file.elf.get(), index, &segment) != nullptr; ++index) {
    if (segment.p_type == PT_NOTE && !agrees(segment.p_offset, segment.p_filesz)) return false;
  }
  GElf_Ehdr header;
  return gelf_getehdr(file.elf.get(), &header) != nullptr &&
         agrees(header.e_phoff, header.e_phnum * sizeof segment);
}

// Only ELF files are ever read, so that no core can make us copy just any file into a report.
CoreTarget::MappedFile& CoreTarget::checked(const std::string& path) {
  MappedFile& mapped = files_[path];
  if (std::exchange(mapped.is_checked, true)) return mapped;
  if (!path.starts_with('/') || mapped.is_elf == false) {
    mapped.found.problem = "it is no ELF file";
  } else if (const LibraryFiles::File& file = libraries_.at(path);
             file.bytes.empty() || is_same_build(mapped, file)) {
    mapped.found = file.found;
    mapped.bytes = file.bytes;
  } else {
    mapped.found.problem = "it has another build id";
  }
  return mapped;
}

FoundFile CoreTarget::file_of(const Mapping& mapping) {
  MappedFile& file = checked(mapping.path);
  file.is_missed = true;
  return file.found;
}

std::vector<std::pair<std::string, std::string>> CoreTarget::unusable_libraries() {
  std::vector<std::pair<std::string, std::string>> unusable;
  for (const bool is_missed : {true, false}) {
    for (const auto& [path, file] : files_) {
      const bool is_library = file.is_elf.value_or(path.find(".so") != path.npos);
      if (file.is_missed == is_missed && is_library && checked(path).bytes.empty())
        unusable.emplace_back(path, file.found.problem);
    }
  }
  return unusable;
}

std::string CoreTarget::executable() {
  const Mapping* mapping = mapping_at(notes_.auxiliary[AT_ENTRY]);
  return mapping != nullptr ? mapping->path : "";
}

// From low to high: argc, argv, envp, the auxiliary vector, AT_RANDOM's bytes, AT_PLATFORM's text,
// zeros, the words, the variables, and AT_EXECFN's text.
CoreTarget::Invocation CoreTarget::invocation() {
  const Address platform = notes_.auxiliary[AT_PLATFORM];
  const Address size = notes_.auxiliary[AT_EXECFN] - platform;
  const Mapping* stack = mapping_at(platform);
  if (stack == nullptr || size > max_invocation_bytes) return {};
  const std::string text = bytes_at(*this, platform, size);
  const std::size_t first = text.find_first_not_of('\0', text.find('\0'));
  if (text.size() < size || first == text.npos) return {};

  const Address top = platform - platform % sizeof(Address);
  const std::size_t count = std::min((top - stack->start) / sizeof(Address), max_invocation_words);
  const std::vector<Address> words = words_at(*this, top - count * sizeof(Address), count);
  const auto argv = std::find(words.rbegin(), words.rend(), platform + first);
  if (words.rend() - argv < 2) return {};
  std::size_t end = first;
  for (Address left = argv[1]; left > 0; --left) {
    end = text.find('\0', end);
    if (end++ == text.npos) return {};
  }
  return {text.substr(first, end - first), text.substr(end)};
}

std::optional<RestingThread> CoreTarget::at_rest(int tid) {
  const auto thread = threads_.find(tid);
  if (thread == threads_.end()) return std::nullopt;
  RestingThread stood = thread->second->stood;
  stood.point.system_call = interrupted_call(*this, *thread->second);
  return stood;
}

// gcore numbers threads as its own namespace does. glibc keeps the id just before the list.
int CoreTarget::inner_id(int tid) {
  const Address list = robust_list(tid);
  int id = 0;
  return list != 0 && read(list - 16, {reinterpret_cast<char*>(&id), sizeof id}) ? id : tid;
}

// glibc's record lies just above the thread pointer or, on aarch64, just below. An empty list
// points to itself, and the offset of a mutex's lock follows.
Address CoreTarget::robust_list(int tid) {
  const auto thread = threads_.find(tid);
  const auto [entry, is_new] = robust_lists_.try_emplace(tid);
  if (!is_new || thread == threads_.end()) return entry->second;
  constexpr std::size_t count = 384;
  constexpr auto lock_offset = static_cast<Address>(-32);
  const Address pointer = thread->second->thread_pointer;
  for (const Address start : {pointer, pointer - count * sizeof(Address)}) {
    const std::vector<Address> words = words_at(*this, start, start == pointer ? count / 3 : count);
    for (std::size_t index = 0; index + 1 < words.size(); ++index) {
      if (words[index] == start + index * sizeof(Address) && words[index + 1] == lock_offset)
        return entry->second = words[index];
    }
  }
  return 0;
}

}  // namespace ddpdiag
