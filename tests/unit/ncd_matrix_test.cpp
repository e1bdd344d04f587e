#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstddef>
#include <random>
#include <set>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "examples/ncd/files.hpp"
#include "examples/ncd/matrix_text.hpp"

namespace ncd {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Matrix parsed(std::string_view text) {
  std::ostringstream notes;
  Matrix matrix = parse_matrix(text, notes);
  EXPECT_EQ(notes.str(), "");
  return matrix;
}

TEST(NcdMatrix, ItIsReadAsPeopleSaveIt) {
  for (const std::string_view text : {
           "a\t0\t0.5\t2\nb c\t0.5\t0\t3\nd\t2\t3\t0\n",
           "\uFEFFa\t0\t0.5\t2\r\nb c\t0.5\t0\t3\r\nd\t2\t3\t0",
           "a\t0\t0.5\t2\rb c\t0.5\t0\t3\rd\t2\t3\t0\r",
           "\n# by hand\na  0  .5  2  \n \nb c  5e-1  0  3\n  d  +2  3.  0\n\n",
           "a\t0 0.5 2\n\"b c\"\t0.5 0 3\nd\t2 3 0\n",
           "a \t 0\t0.5\t2\t\t\n\t\t\t\nb c\t0.5\t0\t3\t\t\nd\t2\t3\t0\t\t\n",
           "3\na 0 0.5 2\nb c 0.5 0 3\nd 2 3 0\n",
           "\ta\tb c\td\na\t0\t0.5\t2\nb c\t0.5\t0\t3\nd\t2\t3\t0\n",
           "a\tb c\td\na\t0\t0.5\t2\nb c\t0.5\t0\t3\nd\t2\t3\t0\n",
           "   a  b c  d\na 0 0.5 2\nb c 0.5 0 3\nd 2 3 0\n",
           "My distances,,,\nname,a,\"b c\",d\na,0,0.5,2\n\"b c\",\"0.5\",0,3\nd, 2, 3, 0\n",
           "a;0;0,500;2\nb c;0,5;0;3\nd;2,0;3;0\n",
           "d\t0\t2\t3\na\t2\t0\t0.5\nb c\t3\t0.5\t0\n",
       }) {
    SCOPED_TRACE(text);
    const Matrix matrix = parsed(text);
    EXPECT_THAT(matrix.names, ElementsAre("a", "b c", "d"));
    EXPECT_THAT(matrix.cells, ElementsAre(0, 0.5, 2, 0.5, 0, 3, 2, 3, 0));
  }
}

TEST(NcdMatrix, NumbersCanBeNames) {
  for (const std::string header : {"", "1 2\n", "id 1 2\n", "2\n"}) {
    const Matrix matrix = parsed(header + "1 0 7\n2 7 0\n");
    EXPECT_THAT(matrix.names, ElementsAre("1", "2"));
    EXPECT_THAT(matrix.cells, ElementsAre(0, 7, 7, 0));
  }
}

TEST(NcdMatrix, WhatIsWrittenIsReadBackWhateverTheNames) {
  const std::vector<std::string> pieces{" ", "\t", "\n", "\"", "'", "#",           ",",
                                        ";", "\\", "1",  "a",  "é", "\xEF\xBB\xBF"};
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    std::set<std::string> names;
    while (names.size() < 4) {
      std::string name;
      for (std::size_t left = 1 + random() % 4; left > 0; --left) name += pieces[random() % pieces.size()];
      names.insert(printable(name));
    }
    Matrix matrix{{names.begin(), names.end()}, std::vector<double>(16)};
    for (std::size_t cell = 0; cell < 16; ++cell) {
      matrix.set(cell / 4, cell % 4, as_written(std::uniform_real_distribution(-0.1, 1.1)(random)));
    }
    std::ostringstream out;
    write_matrix(out, matrix);
    const Matrix back = parsed(out.str());
    ASSERT_EQ(back.names, matrix.names);
    ASSERT_EQ(back.cells, matrix.cells);
  }
}

TEST(NcdMatrix, UnequalDirectionsAreAveragedWithANote) {
  std::ostringstream notes;
  EXPECT_THAT(parse_matrix("a 0 1\nb 2 0\n", notes).cells, ElementsAre(0, 1.5, 1.5, 0));
  EXPECT_THAT(notes.str(), HasSubstr("for 1 of its pairs the two distances differ, by up to 1,"));
}

TEST(NcdMatrix, AFaultIsNamedWithItsLine) {
  std::string tall;
  std::string wide = "a";
  for (int count = 0; count < 5000; ++count) {
    tall += "a 0\n";
    wide += " 0";
  }
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "no rows"},
      {"Dear reader\n", "no rows"},
      {"a 0 1\r\n\r\nb 1\r\n", "line 3: 'b' has 1 distances, but there are 2 rows"},
      {"a 0 1 2\nb 1 0\n", "line 1: 'a' has 3 distances"},
      {"0 1\n1 0\n", "A row is a name"},
      {"a 0 1\nb\n", "line 2: 'b' has no distances"},
      {"a 0 nan\nb 1 0\n", "line 1: distance 2 is 'nan'"},
      {"a 0 1\nb -inf 0\n", "line 2: distance 1 is '-inf'"},
      {"a 0 1e308\nb 1 0\n", "distance 2 is '1e308'"},
      {"a 0 1e999\nb 1 0\n", "distance 2 is '1e999'"},
      {"a 0 1x\nb 1 0\n", "distance 2 is '1x'"},
      {"a;0;1,234\nb;1;0\n", "distance 2 is '1,234'"},
      {"a\t0\t1\nb\t\t0\n", "line 2: distance 1 is empty"},
      {"a\t0\t1\n\t1\t0\n", "line 2: the row has no name"},
      {"a 0 1\na 1 0\n", "line 2: the name 'a' is also on line 1"},
      {",b,a\na,0,1\nb,1,0\n", "it has 'a' where line 3 has 'b'"},
      {"b a\na 0 1\nb 1 0\n", "it has 'a' where line 3 has 'b'"},
      {"\"a 0 1\nb 1 0\n", "line 1: a quote is not closed"},
      {std::string{'a', '\0'}, "save it as UTF-8"},
      {tall, "limit of 1000 rows"},
      {wide, "limit of 1000 rows"},
  };
  for (const auto& fault : cases) {
    EXPECT_THAT([&] { return parsed(fault.first); },
                testing::ThrowsMessage<std::runtime_error>(HasSubstr(fault.second)))
        << fault.first.substr(0, 50);
  }
}

}  // namespace
}  // namespace ncd
