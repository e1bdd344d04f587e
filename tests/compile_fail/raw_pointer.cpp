// expect: drover: a raw pointer cannot travel
#include <drover/detail/codec.hpp>

struct Node {
  std::vector<Node> children;
  Node* parent;
};

void send(drover::detail::Writer& writer, const Node& value) { drover::detail::encode(writer, value); }
