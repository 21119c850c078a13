#include "tool/report/escape.h"

#include <doctest/doctest.h>

namespace ddpdiag {
namespace {

TEST_CASE("malformed UTF-8 is replaced and the rest is kept") {
  CHECK(valid_utf8("é训🙂") == "é训🙂");
  CHECK(valid_utf8("a\xe8\xae") == "a\uFFFD\uFFFD");
  CHECK(valid_utf8("\xc0\xaf") == "\uFFFD\uFFFD");
  CHECK(valid_utf8("\xed\xa0\x80") == "\uFFFD\uFFFD\uFFFD");
  CHECK(valid_utf8("\xf4\x90\x80\x80") == "\uFFFD\uFFFD\uFFFD\uFFFD");
}

TEST_CASE("printable text cannot steer a terminal or a CI runner") {
  CHECK(printable("\x1b[2J\r\n\xff\xc2\x9b é") == R"(\x1b[2J\x0d\n\xff\u009b é)");
  CHECK(printable("  ::error::x") == R"(  \x3a:error::x)");
  CHECK(printable("a ###[error]") == R"(a ##\x23[error])");
  CHECK(printable("test.py::test_a") == "test.py::test_a");
}

TEST_CASE("each format escapes its own syntax") {
  CHECK(json_string("\"\\\n\x7f##[") == R"("\"\\\n\u007f#\u0023[")");
  CHECK(escape_markup("<a b='\"'>&") == "&#60;a b=&#39;&#34;&#39;&#62;&#38;");
  CHECK(escape_markdown("[a](b) <i> | *all_reduce* _x_") ==
        R"(\[a\](b) \<i\> \| \*all_reduce\* \_x\_)");
  CHECK(escape_workflow_message("1%\n::x") == R"(1%25%0A\x3a:x)");
  CHECK(escape_workflow_property("a,b::c") == "a%2Cb%3A%3Ac");
}

}  // namespace
}  // namespace ddpdiag
