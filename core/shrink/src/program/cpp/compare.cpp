// Compares with what the captured run got. Unlike a replay, it has no tolerance.
void compare(const char* buffer, const char* path, size_t size) {
  std::vector<char> actual(size);
  CHECK(hipDeviceSynchronize());
  CHECK(hipMemcpy(actual.data(), buffer, size, hipMemcpyDeviceToHost));
  if (std::memcmp(actual.data(), file(path, size), size) != 0) {
    std::fprintf(stderr, "the result differs from %s\n", path);
    std::exit(1);
  }
}
