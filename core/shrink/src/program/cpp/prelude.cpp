#include <hip/hip_runtime_api.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>
#include <map>
#include <string>
#include <vector>

#define CHECK(call)                                                                      \
  do {                                                                                   \
    if (hipError_t error = (call); error != hipSuccess) {                                \
      std::fprintf(stderr, "line %d: %s: %s\n", __LINE__, #call, hipGetErrorName(error)); \
      std::exit(1);                                                                      \
    }                                                                                    \
  } while (0)
