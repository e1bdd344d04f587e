#pragma once

#include <string>
#include <vector>

#include "tree.hpp"

namespace ncd {

// Each form starts from the tree's middle and orders branches by their first leaf, so that a tree is
// written the same way however it was found. Each ends with a newline.

std::string to_newick(const Tree& tree, const std::vector<std::string>& names);

/// An undirected graph for Graphviz.
std::string to_dot(const Tree& tree, const std::vector<std::string>& names);

/// A drawing for a terminal, with a line for each leaf.
std::string to_text(const Tree& tree, const std::vector<std::string>& names);

}  // namespace ncd
