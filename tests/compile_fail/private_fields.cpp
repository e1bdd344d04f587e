// expect: drover: this type cannot travel. Make it a plain struct
#include <drover/detail/codec.hpp>

class Account {
 public:
  [[nodiscard]] int balance() const { return balance_; }

 private:
  int balance_ = 0;
};

void send(drover::detail::Writer& writer, const Account& value) { drover::detail::encode(writer, value); }
