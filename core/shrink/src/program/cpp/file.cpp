// A file's bytes. They stay valid, since a graph reads them at each launch.
const char* file(const std::string& path, size_t size = 1) {
  static std::map<std::string, std::vector<char>> files;
  std::vector<char>& bytes = files[path];
  if (bytes.empty()) {
    std::ifstream in(path, std::ios::binary);
    bytes.assign(std::istreambuf_iterator<char>(in), {});
  }
  if (bytes.size() < size) {
    std::fprintf(stderr, "cannot read %s; run this in the folder of repro.cpp\n", path.c_str());
    std::exit(2);
  }
  return bytes.data();
}
