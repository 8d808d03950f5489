// Stands in for CUPTI and the driver, with the toolkit's own declarations of their structures.
// Built with LAUNCHER, it is instead a file whose code launches a kernel.
#include <cupti.h>

#include <cstdint>
#include <cstring>
#include <vector>

extern "C" void* fake_launch(const char* name, void* function, uint64_t start, uint64_t end);

#ifdef LAUNCHER
extern "C" const char kernel_name[] = "_Z6kernelPf";
extern "C" void* launch(const char* name, void* function, uint64_t start, uint64_t end) {
  return fake_launch(name, function, start, end);
}
#else
namespace {
union Record {
  CUpti_ActivityKernel9 kernel;
  CUpti_ActivityMemcpy5 copy;
};
CUpti_CallbackFunc callback;
CUpti_BuffersCallbackRequestFunc request;
CUpti_BuffersCallbackCompleteFunc complete;
std::vector<Record> pending;
uint32_t correlation = 0;

void call(CUpti_CallbackId id, const char* api, const char* symbol, void* arguments) {
  uint64_t kept = 0;
  CUpti_CallbackData data = {CUPTI_API_ENTER, api, arguments, nullptr, symbol};
  data.correlationData = &kept;
  data.correlationId = ++correlation;
  callback(nullptr, CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
  data.callbackSite = CUPTI_API_EXIT;
  callback(nullptr, CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
}
}  // namespace

extern "C" {
// A kernel of a graph is recorded with no launch of its own.
void fake_replay(const char* name, uint64_t start, uint64_t end) {
  CUpti_ActivityKernel9& kernel = pending.emplace_back().kernel = {};
  kernel.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
  kernel.name = strdup(name);
  kernel.start = start, kernel.end = end, kernel.correlationId = correlation++;
  kernel.gridX = 264, kernel.gridY = kernel.gridZ = 1;
  kernel.blockX = 64, kernel.blockY = 4, kernel.blockZ = 1;
  kernel.registersPerThread = 128;
  kernel.staticSharedMemory = 1024, kernel.dynamicSharedMemory = 512;
}

// Returns the function that the driver would really launch.
void* fake_launch(const char* name, void* function, uint64_t start, uint64_t end) {
  cuLaunchKernel_params arguments = {static_cast<CUfunction>(function)};
  call(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, "cuLaunchKernel", name, &arguments);
  fake_replay(name, start, end);
  return arguments.f;
}

void fake_copy(uint64_t start, uint64_t end) {
  call(CUPTI_DRIVER_TRACE_CBID_cuMemcpyAsync, "cuMemcpyAsync", nullptr, nullptr);
  CUpti_ActivityMemcpy5& copy = pending.emplace_back().copy = {};
  copy.kind = CUPTI_ACTIVITY_KIND_MEMCPY;
  copy.start = start, copy.end = end, copy.correlationId = correlation++;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle*, CUpti_CallbackFunc function, void*) {
  callback = function;
  return CUPTI_SUCCESS;
}
CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain, uint32_t id, const char** name) {
  *name = id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel  ? "cuLaunchKernel"
          : id == CUPTI_DRIVER_TRACE_CBID_cuMemcpyAsync ? "cuMemcpyAsync"
                                                        : nullptr;
  return *name ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}
CUptiResult cuptiEnableCallback(uint32_t, CUpti_SubscriberHandle, CUpti_CallbackDomain,
                                CUpti_CallbackId) {
  return CUPTI_SUCCESS;
}
CUptiResult cuptiActivityEnable(CUpti_ActivityKind) { return CUPTI_SUCCESS; }
CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc lend,
                                           CUpti_BuffersCallbackCompleteFunc take) {
  request = lend, complete = take;
  return CUPTI_SUCCESS;
}
CUptiResult cuptiActivityFlushAll(uint32_t) {
  uint8_t* buffer;
  size_t size, most, used = pending.size() * sizeof(Record);
  request(&buffer, &size, &most);
  memcpy(buffer, pending.data(), used);
  pending.clear();
  complete(nullptr, 0, buffer, size, used);
  return CUPTI_SUCCESS;
}
CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t used, CUpti_Activity** record) {
  uint8_t* next = *record ? reinterpret_cast<uint8_t*>(*record) + sizeof(Record) : buffer;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return next < buffer + used ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}
}
#endif
