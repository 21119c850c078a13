// The memory of a CPython 3.12 with one thread, built by hand.
#pragma once

#include "tests/support/fake_memory.h"
#include "tool/collect/python/interpreter_state.h"

namespace ddpdiag::testing {

class FakePython : public FakeMemory {
 public:
  using Kind = cpython::Kind;
  static constexpr cpython::Layout at = cpython::layouts[3];

  const cpython::Runtime runtime{at, allocate(128), type("code")};
  const Address interpreter = allocate(1100);
  const Address thread = allocate(160);

  // Rank 1 of two, in step 41, handles an exception and waits in a barrier.
  FakePython() {
    store(runtime.address + at.runtime.interpreters, interpreter);
    store(interpreter + at.interpreter.threads, thread);
    store(thread + at.thread.interpreter, interpreter);
    store(thread + at.thread.frame, cframe_);
    const Address group = object(type("ProcessGroup"), {words({1, 1, 1, Address{2} << 32 | 1})});
    const Address c10d =
        module({{"_pg_names", dict({{group, text("0")}})},
                {"_pg_backend_config", dict({{group, text("cpu:gloo,cuda:gloo")}})},
                {"_pg_group_ranks",
                 dict({{group, dict({{number(0), number(0)}, {number(1), number(1)}})}})}});
    const Address variables = dict({{bytes("RANK"), bytes("1")}, {bytes("TOKEN"), bytes("x")}});
    store(interpreter + at.interpreter.modules,
          dict({{text("posix"), module({{"environ", variables}})},
                {text("torch.distributed.distributed_c10d"), c10d}}));
    store(interpreter + at.interpreter.sysdict, dict({{text("version"), text("3.12.9 (main)")}}));
    const Address train = call("/job/train.py", "train", 10, {{"step", number(41)}});
    call("/site-packages/torch/distributed/distributed_c10d.py", "barrier", 20,
         {{"group", group}, {"url", text("tcp://a:b@node?rank=1")}, {"ranks", tuple({number(1)})}});
    const Address frame = object(type("frame"), {0, train});
    const Address traceback = object(type("traceback"), {0, frame, Address{~0U} << 32});
    const Address error =
        object(type("OSError", Kind::exception), {0, tuple({text("full")}), 0, traceback});
    store(thread + at.thread.exc_info, words({error, 0}));
  }

  // Adds an innermost frame, which stands one line after the start of its function.
  Address call(std::string_view file, std::string_view function, int first_line,
               const std::vector<std::pair<std::string, Address>>& locals = {}) {
    const Address code = allocate(at.code.bytecode + 8);
    const Address frame = allocate(at.frame.locals + 8 * locals.size());
    std::vector<Address> names;
    for (const auto& [name, value] : locals) {
      store(frame + at.frame.locals + 8 * names.size(), value);
      names.push_back(text(name));
    }
    store(code + 8, runtime.code_type);
    store<std::int32_t>(code + at.code.first_line, first_line);
    store(code + at.code.file, text(file));
    store(code + at.code.name, text(function));
    store(code + at.code.line_table, bytes("\xd8\x01\x02"));
    store(code + at.code.local_names, tuple(names));
    store(frame + at.frame.code, code);
    store(frame + at.frame.instruction, code + at.code.bytecode);
    store(frame + at.frame.previous, std::exchange(innermost, frame));
    store(cframe_, frame);
    return frame;
  }

  InterpreterState read_state(std::uint64_t budget = 1'000'000) {
    const TargetMemory memory{*this, budget};
    return read_interpreter_state(PythonHeap{memory, runtime});
  }

  Address innermost = 0;

 private:
  Address words(const std::vector<Address>& values) {
    return copy_of({reinterpret_cast<const char*>(values.data()), 8 * values.size()});
  }

  Address type(std::string_view name, Kind kind = {}) {
    const Address address = allocate(176);
    store(address + 24, copy_of(name));
    store<Kind>(address + 168, kind);
    return address;
  }

  Address object(Address its_type, std::vector<Address> fields, std::string_view tail = {}) {
    fields.insert(fields.begin(), {1, its_type});
    return copy_of(
        std::string{reinterpret_cast<const char*>(fields.data()), 8 * fields.size()}.append(tail));
  }

  Address number(Address value) { return object(int_, {value == 0 ? 1U : 8U, value}); }
  Address text(std::string_view ascii) { return object(str_, {ascii.size(), 0, 0x64}, ascii); }
  Address bytes(std::string_view contents) {
    return object(bytes_, {contents.size(), 0}, contents);
  }

  Address tuple(std::vector<Address> items) {
    items.insert(items.begin(), items.size());
    return object(tuple_, items);
  }

  Address dict(const std::vector<DictItem>& items) {
    std::vector<Address> keys{1, 3 << 8, 0, items.size(), 0};  // With an index of 8 bytes.
    for (const DictItem& item : items) keys.insert(keys.end(), {0, item.key, item.value});
    return object(dict_, {items.size(), 0, words(keys), 0});
  }

  Address module(const std::map<std::string, Address>& globals) {
    std::vector<DictItem> items;
    items.reserve(globals.size());
    for (const auto& [name, value] : globals) items.push_back({text(name), value});
    return object(type("module"), {dict(items)});
  }

  const Address cframe_ = allocate(16);
  const Address int_ = type("int", Kind::integer);
  const Address str_ = type("str", Kind::text);
  const Address bytes_ = type("bytes", Kind::bytes);
  const Address tuple_ = type("tuple", Kind::tuple);
  const Address dict_ = type("dict", Kind::dict);
};

}  // namespace ddpdiag::testing
