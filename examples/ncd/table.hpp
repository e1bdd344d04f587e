#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace ncd {

struct TableRow {
  std::size_t line = 0;            ///< From 1.
  std::vector<std::string> cells;  ///< At least one, and the last is not empty.
};

struct Table {
  char separator = ' ';  ///< A space stands for any run of spaces and tabs.
  std::vector<TableRow> rows;
};

/// Splits text at tabs, semicolons, commas or spaces: the first of these that most lines have. Cells may
/// be in double quotes. Empty rows and lines that start with `#` are left out. Throws if there are many
/// more rows or columns than a tree has leaves.
Table split_table(std::string_view text);

/// `text`, in quotes if `split_table` would otherwise change it between tabs.
std::string table_cell(std::string_view text);

/// `text` between two `quote`s, with each of its own doubled.
std::string quoted_with(char quote, std::string_view text);

}  // namespace ncd
