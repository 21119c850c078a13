// Tells words that a machine drew at random from names that people made up. It is a heuristic: it
// counts the neighbouring characters that would be odd in English or in an identifier.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace ddpdiag::secret {

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
constexpr bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
constexpr bool is_letter(char c) { return is_upper(c) || is_lower(c); }
constexpr bool is_alphanumeric(char c) { return is_digit(c) || is_letter(c); }
constexpr char lowered(char c) { return is_upper(c) ? static_cast<char>(c - 'A' + 'a') : c; }
constexpr bool is_hex(char c) { return is_digit(c) || (lowered(c) >= 'a' && lowered(c) <= 'f'); }

// Calls `visit` with each longest run of characters that `belongs` accepts.
constexpr void for_each_run(std::string_view text, auto belongs, auto visit) {
  for (std::size_t begin = 0, end = 0; begin < text.size(); begin = ++end) {
    while (end < text.size() && belongs(text[end])) ++end;
    if (end > begin) visit(text.substr(begin, end - begin));
  }
}

constexpr bool is_odd_pair(char first, char second) {
  // What follows a, b, c, ... in 91% of the pairs in the words of Python's library, and a third of
  // all pairs.
  constexpr std::array<std::string_view, 26> followers{"bcdgiklmnprstuvy",
                                                       "aeilorsu",
                                                       "acehiklorstu",
                                                       "adeilorsu",
                                                       "acdefglmnprstvwx",
                                                       "aefiloru",
                                                       "aehinrsu",
                                                       "aeiot",
                                                       "abcdefglmnoprstvz",
                                                       "",
                                                       "eis",
                                                       "adeilostuy",
                                                       "abeimopsu",
                                                       "acdefgiklnostuv",
                                                       "bcdfgiklmnoprstuvw",
                                                       "aeiloprstuy",
                                                       "u",
                                                       "acdegilmnorstuy",
                                                       "acehilopstuy",
                                                       "acehiloprstuy",
                                                       "abceilmnprst",
                                                       "aei",
                                                       "aeir",
                                                       "pt",
                                                       "ps",
                                                       "e"};
  if (is_digit(first) || is_digit(second)) return is_digit(first) != is_digit(second);
  return (is_lower(first) && is_upper(second)) ||
         followers[lowered(first) - 'a'].find(lowered(second)) == std::string_view::npos;
}

// Of a word's pieces, which are its runs of letters and digits.
struct WordShape {
  std::size_t size = 0;
  std::size_t longest = 0;
  std::size_t upper = 0;
  std::size_t lower = 0;
  std::size_t odd_pairs = 0;
  std::size_t pairs = 0;  // But for those of two digits.
  std::size_t hex = 0;    // The size of the pieces that are hexadecimal.
  std::size_t hex_letters = 0;

  constexpr void add(std::string_view piece) {
    // A pointer, or one of NCCL's hashes.
    if (piece.starts_with("0x") && piece.size() <= 18) return;
    if (piece.size() >= 4 && std::all_of(piece.begin(), piece.end(), is_hex)) {
      hex += piece.size();
      hex_letters += std::count_if(piece.begin(), piece.end(), is_letter);
      return;
    }
    size += piece.size();
    longest = std::max(longest, piece.size());
    upper += std::count_if(piece.begin(), piece.end(), is_upper);
    lower += std::count_if(piece.begin(), piece.end(), is_lower);
    for (std::size_t at = 1; at < piece.size(); ++at) {
      pairs += is_digit(piece[at - 1]) && is_digit(piece[at]) ? 0 : 1;
      odd_pairs += is_odd_pair(piece[at - 1], piece[at]) ? 1 : 0;
    }
  }

  [[nodiscard]] constexpr bool mixes_cases() const { return upper >= 3 && lower >= 3; }
  [[nodiscard]] constexpr bool is_random() const {
    if (hex >= 20 && hex_letters >= 2 && hex_letters < hex) return true;
    // A short or broken word may owe its odd pairs to a few abbreviations.
    const bool is_odd = pairs >= 10 && 100 * odd_pairs >= (longest >= 20 ? 45 : 58) * pairs;
    return is_odd && size >= 16 && longest >= (mixes_cases() ? 8 : 16);
  }
};

constexpr WordShape shape_of(std::string_view word) {
  WordShape shape;
  for_each_run(word, is_alphanumeric, [&](std::string_view piece) { shape.add(piece); });
  return shape;
}

// As a whole, or in one of its pieces. No word of under 16 characters does.
constexpr bool looks_random(std::string_view word) {
  if (word.size() < 16) return false;
  bool found = shape_of(word).is_random();
  for_each_run(word, is_alphanumeric,
               [&](std::string_view piece) { found = found || shape_of(piece).is_random(); });
  return found;
}

// It has ten or more characters, with letters and digits among them.
constexpr bool looks_made_up(std::string_view word) {
  return word.size() >= 10 && std::any_of(word.begin(), word.end(), is_digit) &&
         std::any_of(word.begin(), word.end(), is_letter);
}

}  // namespace ddpdiag::secret
