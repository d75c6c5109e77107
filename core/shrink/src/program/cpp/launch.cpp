// Kernels of one file share a module on each device, and so its device globals.
hipFunction_t load_kernel(const std::string& path, const char* symbol, int device = 0) {
  static std::map<std::pair<std::string, int>, hipModule_t> modules;
  hipModule_t& loaded = modules[{path, device}];
  hipFunction_t kernel;
  CHECK(hipSetDevice(device));
  if (!loaded) CHECK(hipModuleLoadData(&loaded, file(path)));
  CHECK(hipModuleGetFunction(&kernel, loaded, symbol));
  CHECK(hipSetDevice(0));
  return kernel;
}

template <class... Arguments>
hipError_t launch(hipFunction_t kernel, dim3 grid, dim3 block, unsigned shared_bytes,
                  hipStream_t stream, Arguments... arguments) {
  void* pointers[] = {&arguments..., nullptr};
  return hipModuleLaunchKernel(kernel, grid.x, grid.y, grid.z, block.x, block.y, block.z,
                               shared_bytes, stream, pointers, nullptr);
}
