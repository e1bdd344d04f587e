#pragma once

#include <array>
#include <cstddef>
#include <vector>

namespace ncd {

/// One end of an edge. Leaf i has the port i, and each inner node has three ports in a row after those.
/// The *side* of a port is the set of leaves that one reaches by entering its node through it.
using Port = std::size_t;

/// An unrooted tree in which every inner node has three edges.
struct Tree {
  std::size_t leaves = 0;
  std::vector<Port> mate;  ///< For each port, the other end of its edge.

  /// Leaves 0, 1 and 2 round one node, with room for `attach` to add the others.
  static Tree seedling(std::size_t leaves);

  [[nodiscard]] bool is_leaf(Port port) const noexcept { return port < leaves; }

  /// A leaf's own number, or from `leaves` upwards for an inner node.
  [[nodiscard]] std::size_t node(Port port) const noexcept {
    return is_leaf(port) ? port : leaves + (port - leaves) / 3;
  }

  /// The other two ports of an inner node.
  [[nodiscard]] std::array<Port, 2> siblings(Port port) const noexcept {
    const std::size_t slot = (port - leaves) % 3;
    return {slot == 2 ? port - 2 : port + 1, slot == 0 ? port + 2 : port - 1};
  }

  /// The two ports whose sides make up the side of an inner port.
  [[nodiscard]] std::array<Port, 2> branches(Port port) const {
    const auto [left, right] = siblings(port);
    return {mate[left], mate[right]};
  }

  /// `top` and the ports of all branches below it, each directly before its own branches.
  [[nodiscard]] std::vector<Port> walk(Port top) const;

  /// Hangs the next leaf, from 3 upwards, on the edge of `target`.
  void attach(std::size_t leaf, Port target);

  /// Takes out the node of `stem` with all that hangs on `stem`, and puts it on the edge of `target`,
  /// which is in `walk(stem)` and is neither `stem` nor one of its two branches.
  void regraft(Port stem, Port target);
};

}  // namespace ncd
