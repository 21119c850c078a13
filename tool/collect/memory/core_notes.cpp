#include "tool/collect/memory/core_notes.h"

#include <fmt/core.h>
#include <gelf.h>
#include <sys/procfs.h>
#include <sys/stat.h>
#include <sys/user.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <climits>
#include <csignal>
#include <cstddef>
#include <cstring>
#include <set>

#include "tool/collect/memory/elf_symbols.h"

namespace ddpdiag {
namespace {

#if defined(__aarch64__)
constexpr int own_machine = EM_AARCH64;

CoreThread thread_of(const user_regs_struct& at) {
  CoreThread thread{.result = static_cast<std::int64_t>(at.regs[8])};
  thread.stood.point = {.stack_pointer = at.sp, .program_counter = at.pc};
  std::copy_n(at.regs, thread.stood.point.arguments.size(), thread.stood.point.arguments.begin());
  for (int number = 0; number < std::ssize(at.regs); ++number)
    thread.stood.registers[number] = at.regs[number];
  return thread;
}
#else
constexpr int own_machine = EM_X86_64;

CoreThread thread_of(const user_regs_struct& at) {
  CoreThread thread{.result = static_cast<std::int64_t>(at.rax), .thread_pointer = at.fs_base};
  thread.stood.point = {.system_call = static_cast<long>(at.orig_rax),
                        .arguments = {at.rdi, at.rsi, at.rdx, at.r10, at.r8, at.r9},
                        .stack_pointer = at.rsp,
                        .program_counter = at.rip};
  int number = 0;
  for (const auto value : {at.rax, at.rdx, at.rcx, at.rbx, at.rsi, at.rdi, at.rbp, at.rsp, at.r8,
                           at.r9, at.r10, at.r11, at.r12, at.r13, at.r14, at.r15})
    thread.stood.registers[number++] = value;
  return thread;
}
#endif

constexpr unsigned long forked_without_exec = 0x40;  // PF_FORKNOEXEC

[[noreturn]] void refuse_core(std::string_view what) {
  throw Error{fmt::format("it is a core that is cut short or damaged: {}", what)};
}

template <class Record>
Record take_record(std::string_view& bytes) {
  if (bytes.size() < sizeof(Record)) refuse_core("a note is too short");
  Record record;
  std::memcpy(&record, bytes.data(), sizeof record);
  bytes.remove_prefix(sizeof record);
  return record;
}

// libelf would set aside memory for whatever numbers it finds, so they are looked at first.
void check_header(int file) {
  Elf64_Ehdr header{};
  if (pread(file, &header, sizeof header, 0) != sizeof header) refuse_core("it has no header");
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB ||
      header.e_machine != own_machine)
    throw Error{"it is a core of another architecture: read it on a host like the job's"};
  if (header.e_shnum == 0 && header.e_shoff != 0) refuse_core("it has too many sections");
}

class NoteReader {
 public:
  explicit NoteReader(int file) : elf_{nullptr, elf_end} {
    check_header(file);
    struct stat status {};
    elf_version(EV_CURRENT);
    elf_.reset(elf_begin(file, ELF_C_READ, nullptr));
    if (!elf_ || fstat(file, &status) != 0) refuse_core("its header cannot be read");
    notes_.size = status.st_size;
  }

  CoreNotes read() && {
    std::size_t count = 0;
    if (elf_getphdrnum(elf_.get(), &count) != 0) refuse_core("it has no list of segments");
    check_count(count);
    for (int index = 0; index < static_cast<int>(count); ++index) {
      GElf_Phdr segment;
      if (gelf_getphdr(elf_.get(), index, &segment) == nullptr)
        refuse_core("its list of segments cannot be read");
      if (segment.p_filesz > UINT64_MAX - segment.p_offset) refuse_core("a segment has no end");
      if (segment.p_filesz > 0)
        notes_.whole_size = std::max(notes_.whole_size, segment.p_offset + segment.p_filesz);
      if (segment.p_type == PT_LOAD) add_segment(segment);
      if (segment.p_type == PT_NOTE) add_notes(segment);
    }
    if (notes_.threads.empty() || notes_.pid <= 0) refuse_core("it names no process or thread");
    list_mappings();
    return std::move(notes_);
  }

 private:
  static void check_count(std::size_t mappings) {
    if (mappings > max_core_mappings)
      throw Error{fmt::format("it is a core with more than {} mappings", max_core_mappings)};
  }

  void add_segment(const GElf_Phdr& segment) {
    auto& [mapping, stored] = by_start_[segment.p_vaddr];
    mapping.start = segment.p_vaddr;
    mapping.end = segment.p_vaddr + segment.p_memsz;
    mapping.is_readable = (segment.p_flags & PF_R) != 0;
    mapping.is_writable = (segment.p_flags & PF_W) != 0;
    mapping.is_executable = (segment.p_flags & PF_X) != 0;
    stored = {segment.p_offset, std::min(segment.p_filesz, segment.p_memsz)};
  }

  void add_notes(const GElf_Phdr& segment) {
    if (segment.p_offset >= notes_.size) return;
    const std::size_t size = std::min(segment.p_filesz, notes_.size - segment.p_offset);
    note_bytes_ += size;
    if (note_bytes_ > max_core_note_bytes)
      throw Error{fmt::format("it is a core with over {} MiB of notes", max_core_note_bytes >> 20)};
    Elf_Data* data = elf_getdata_rawchunk(elf_.get(), static_cast<std::int64_t>(segment.p_offset),
                                          size, ELF_T_NHDR);
    GElf_Nhdr note;
    std::size_t name = 0;
    std::size_t body = 0;
    for (std::size_t at = 0; (at = gelf_getnote(data, at, &note, &name, &body)) != 0;) {
      const char* bytes = static_cast<const char*>(data->d_buf);
      const std::string_view owner{bytes + name, strnlen(bytes + name, note.n_namesz)};
      if (owner == "CORE" || owner == "LINUX") add_note(note.n_type, {bytes + body, note.n_descsz});
    }
  }

  void add_note(GElf_Word type, std::string_view body) {
    switch (type) {
      case NT_PRSTATUS:
        return add_thread(take_record<elf_prstatus>(body));
      case NT_PRPSINFO:
        return add_process(take_record<elf_prpsinfo>(body));
      case NT_SIGINFO:
        return add_sender(take_record<siginfo_t>(body));
      case NT_FILE:
        return add_files(body);
      case NT_ARM_TLS:
        if (!notes_.threads.empty())
          notes_.threads.back().thread_pointer = take_record<Address>(body);
        return;
      case NT_AUXV:
        for (body = body.substr(0, 64 * sizeof(Elf64_auxv_t)); !body.empty();) {
          const auto entry = take_record<Elf64_auxv_t>(body);
          notes_.auxiliary[entry.a_type] = entry.a_un.a_val;
        }
        return;
      default:
        return;
    }
  }

  // The thread that took the signal comes first. A debugger's stop is none.
  void add_thread(const elf_prstatus& status) {
    if (status.pr_pid <= 0 || !tids_.insert(status.pr_pid).second) return;
    if (tids_.size() > max_core_threads)
      throw Error{fmt::format("it is a core with more than {} threads", max_core_threads)};
    if (notes_.threads.empty() && status.pr_cursig > 0 && status.pr_cursig != SIGSTOP)
      notes_.signal = {.signal = status.pr_cursig, .thread = status.pr_pid};
    notes_.threads.push_back(thread_of(std::bit_cast<user_regs_struct>(status.pr_reg)));
    notes_.threads.back().tid = status.pr_pid;
  }

  void add_process(const elf_prpsinfo& info) {
    notes_.pid = info.pr_pid;
    notes_.parent_pid = info.pr_ppid;
    notes_.forked = (info.pr_flag & forked_without_exec) != 0;
    notes_.name.assign(info.pr_fname, strnlen(info.pr_fname, sizeof info.pr_fname));
  }

  // A sender outside the process's PID namespace has no number there.
  void add_sender(const siginfo_t& info) {
    if (notes_.threads.size() == 1 && notes_.signal.signal != 0 && info.si_code <= SI_USER)
      notes_.signal.sender_pid = info.si_pid > 0 ? info.si_pid : -1;
  }

  // A count and a page size, then each file's range and offset in pages, then their paths.
  void add_files(std::string_view body) {
    struct Range {
      std::uint64_t start, end, pages;
    };
    const auto count = take_record<std::uint64_t>(body);
    const auto page_size = take_record<std::uint64_t>(body);
    if (count > body.size() / sizeof(Range)) refuse_core("its list of files is too short");
    check_count(files_.size() + count);
    std::string_view paths = body.substr(count * sizeof(Range));
    for (std::uint64_t index = 0; index < count; ++index) {
      const auto range = take_record<Range>(body);
      const std::string_view path = paths.substr(0, paths.find('\0'));
      paths.remove_prefix(std::min(path.size() + 1, paths.size()));
      files_.push_back({.start = range.start,
                        .end = range.end,
                        .is_readable = true,
                        .is_executable = true,
                        .file_offset = range.pages * page_size,
                        .path = std::string{path.substr(0, PATH_MAX)}});
    }
  }

  // gdb lists no segment for what it leaves out, and so not whether that is code.
  void list_mappings() {
    for (Mapping& file : files_) {
      const auto [entry, is_new] = by_start_.try_emplace(file.start, file, StoredPart{});
      entry->second.first.file_offset = file.file_offset;
      entry->second.first.path = std::move(file.path);
    }
    for (auto& [start, entry] : by_start_) {
      const bool overlaps = !notes_.mappings.empty() && start < notes_.mappings.back().end;
      if (overlaps || entry.first.end <= start) continue;
      notes_.mappings.push_back(std::move(entry.first));
      notes_.stored.push_back(entry.second);
    }
  }

  ElfHandle elf_;
  CoreNotes notes_;
  std::map<Address, std::pair<Mapping, StoredPart>> by_start_;
  std::vector<Mapping> files_;
  std::set<int> tids_;
  std::size_t note_bytes_ = 0;
};

}  // namespace

CoreNotes read_core_notes(int file) { return NoteReader{file}.read(); }

bool restore_context([[maybe_unused]] CoreThread& thread, [[maybe_unused]] MemorySource& memory,
                     [[maybe_unused]] Address context) {
#if defined(__x86_64__)
  std::array<unsigned long long, NGREG> at{};
  if (!memory.read(context + offsetof(ucontext_t, uc_mcontext),
                   {reinterpret_cast<char*>(at.data()), sizeof at}))
    return false;
  const CoreThread before = thread_of({.r15 = at[REG_R15],
                                       .r14 = at[REG_R14],
                                       .r13 = at[REG_R13],
                                       .r12 = at[REG_R12],
                                       .rbp = at[REG_RBP],
                                       .rbx = at[REG_RBX],
                                       .r11 = at[REG_R11],
                                       .r10 = at[REG_R10],
                                       .r9 = at[REG_R9],
                                       .r8 = at[REG_R8],
                                       .rax = at[REG_RAX],
                                       .rcx = at[REG_RCX],
                                       .rdx = at[REG_RDX],
                                       .rsi = at[REG_RSI],
                                       .rdi = at[REG_RDI],
                                       .orig_rax = ~0ULL,
                                       .rip = at[REG_RIP],
                                       .rsp = at[REG_RSP]});
  thread.stood = before.stood;
  thread.result = before.result;
  return true;
#else
  return false;
#endif
}

}  // namespace ddpdiag
