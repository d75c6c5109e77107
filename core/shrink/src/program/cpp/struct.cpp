// An argument that is passed by value. Its bytes are zero but for those that are set.
template <size_t Size>
struct Struct {
  char bytes[Size] = {};

  template <class Field>
  Struct& set(size_t offset, Field field) {
    std::memcpy(bytes + offset, &field, sizeof field);
    return *this;
  }
};
