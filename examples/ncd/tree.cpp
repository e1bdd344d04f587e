#include "tree.hpp"

namespace ncd {
namespace {

void join(Tree& tree, Port first, Port second) {
  tree.mate[first] = second;
  tree.mate[second] = first;
}

void insert_on_edge(Tree& tree, Port stem, Port target) {
  const auto [left, right] = tree.siblings(stem);
  join(tree, right, tree.mate[target]);
  join(tree, left, target);
}

}  // namespace

Tree Tree::seedling(std::size_t leaves) {
  Tree tree{leaves, std::vector<Port>(leaves + 3 * (leaves - 2))};
  for (Port leaf = 0; leaf < 3; ++leaf) join(tree, leaf, leaves + leaf);
  return tree;
}

std::vector<Port> Tree::walk(Port top) const {
  std::vector<Port> order;
  order.reserve(2 * leaves);
  for (std::vector<Port> waiting{top}; !waiting.empty();) {
    const Port port = order.emplace_back(waiting.back());
    waiting.pop_back();
    if (is_leaf(port)) continue;
    for (const Port branch : branches(port)) waiting.push_back(branch);
  }
  return order;
}

void Tree::attach(std::size_t leaf, Port target) {
  const Port stem = leaves + 3 * (leaf - 2);
  join(*this, leaf, stem);
  insert_on_edge(*this, stem, target);
}

void Tree::regraft(Port stem, Port target) {
  const auto [left, right] = branches(stem);
  join(*this, left, right);
  insert_on_edge(*this, stem, target);
}

}  // namespace ncd
