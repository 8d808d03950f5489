// What a binding needs of libtorch_npu and libopapi, and one built-in operator.
#include <functional>
#include <string>

struct Tensor {
  float* data;
  long count;
};

namespace c10_npu {
struct NPUStream {
  long id, device;
  void* stream(bool) const;
};
void* NPUStream::stream(bool) const { return nullptr; }
NPUStream getCurrentNPUStream(signed char) { return {}; }
}  // namespace c10_npu

namespace at_npu::native::OpCommand {
void RunOpApi(const std::string&, std::function<int()> launch, bool) { launch(); }
}  // namespace at_npu::native::OpCommand

extern "C" {
const char* aclGetRecentErrMsg() { return nullptr; }
int aclDestroyTensor(Tensor* tensor) { return delete tensor, 0; }

Tensor* aclCreateTensor(const long* sizes, unsigned long rank, int, const long*, long offset, int,
                        const long*, unsigned long, float* data) {
  auto* tensor = new Tensor{data + offset, 1};
  while (rank--) tensor->count *= sizes[rank];
  return tensor;
}

int aclnnReluGetWorkspaceSize(Tensor* x, Tensor* y, unsigned long*, void** executor) {
  for (long at = 0; at < x->count; ++at) y->data[at] = x->data[at] > 0 ? x->data[at] : 0;
  return 0;
}
int aclnnRelu(void*, unsigned long, void*, void*) { return 0; }
}
