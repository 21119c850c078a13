// How a type of the model says what is stored of it:
//   fields(value, visit)  calls `visit` with the name of each field, and the field.
//   names(tag)            gives an enum's names, in the order of its values.
//   columns(tag, visit)   is for long lists. `visit` gets a column's name and a function from an
//                         item to its field. Enums are stored as numbers here, which must then
//                         keep their meaning.
#pragma once

#include <array>
#include <string_view>
#include <type_traits>

namespace ddpdiag::stored {

// `Type`, const or not.
template <typename T, typename Type>
concept Is = std::is_same_v<std::remove_const_t<T>, Type>;

template <typename T>
concept Optional = requires(T value) {
  value.emplace();
  value.has_value();
};

#define FIELD(name) visit(#name, value.name)
#define COLUMN(name, field) \
  visit(                    \
      name, [](auto& item) -> auto& { return item.field; })

}  // namespace ddpdiag::stored
