// The cells of a notebook or an IPython session. Their code has a file name, but no file.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "analyzers/model/snapshot.h"
#include "tool/collect/python/python_heap.h"

namespace ddpdiag {

struct Cell {
  std::int64_t number = 0;  // As in `In[3]`.
  std::string text;
};

// By the file name that frames have: "/tmp/ipykernel_42/1234567.py", "<ipython-input-3-1a2b>".
using Cells = std::map<std::string, Cell, std::less<>>;

// `modules` are the items of sys.modules. Empty without IPython. May throw BadMemory.
Cells read_cells(const PythonHeap& heap, const std::vector<DictItem>& modules);

// Adds "/In[3]" to those file names in all of the process's stacks, so that a line is shown as
// "In[3]:12". The number alone would not do: kernels reuse it.
void name_cells(Process& process, const Cells& cells);

// The cell that a file name stands for, with that ending or without. Null for any other file.
const Cell* find_cell(const Cells& cells, std::string_view file);

}  // namespace ddpdiag
