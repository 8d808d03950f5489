// Collects CUPTI's records of what ran on the device, and tells whose each kernel is.
//
// This is C++ because CUPTI calls back on every launch and from threads of its own, where taking
// Python's lock would be slow and could deadlock. It declares the few parts of CUPTI that it uses,
// so that it builds without the toolkit. The fields that it reads are the same in CUDA 12 and 13.
#include <cxxabi.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace {

enum Kind : uint32_t { kCopy = 1, kFill = 2, kKernel = 10, kPeerCopy = 22 };
enum Owner { kLibrary, kAnswer, kHarness };
enum Api { kIgnored, kLaunch, kLaunchEx, kTransfer, kGraphLaunch, kInstantiate, kGraphUpdate };
constexpr uint32_t kDriverDomain = 1, kApiCount = 2048, kForcedFlush = 1;
constexpr size_t kBufferBytes = 1 << 20;

// The start of CUpti_ActivityKernel. Copies and fills have their kind and times in the same places.
struct Record {
  uint32_t kind;
  uint16_t cache_configuration, registers;
  uint32_t partitioned_cache[2];
  uint64_t start, end, completed;
  uint32_t device, context, stream;
  int32_t grid[3], block[3], static_shared, dynamic_shared;
  uint32_t local_per_thread, local_total, correlation;
  int64_t grid_id;
  const char* name;
};
constexpr size_t kTransferCorrelation = 44, kPeerCopyCorrelation = 60;

struct CallbackData {
  uint32_t is_exit;
  const char* function_name;
  void** arguments;
  const int* result;
  const char* symbol;
  void* context;
  uint32_t context_id;
  uint64_t* kept;
  uint32_t correlation;
};

// All the runs of one kernel within a call. The launch's shape is that of its longest run.
struct Row {
  const char* name;
  uint64_t calls, nanoseconds, longest;
  int32_t own, is_kernel, grid[3], block[3], registers, shared, local;
};

struct {
  int (*next_record)(uint8_t*, size_t, Record**);
  int (*flush)(uint32_t);
  int (*clone_graph)(void**, void*);
  void* (*python_thread)();
  // Python has the last word on each new kernel.
  int (*is_own)(const char* name, void* function, const char* callers, int is_own);
  // Each is called before and after a launch, and may return something to launch in its place.
  void* (*on_kernel)(int starting, const char* name);
  void* (*on_graph)(int starting, void* graph);
} call;

// Never destroyed, since CUPTI's thread may outlive the program's static objects.
struct State {
  std::mutex lock;
  std::string scratch;
  Api apis[kApiCount] = {};
  std::vector<Record> records;
  std::vector<Row> rows;
  // By the function's handle and name, as a handle is used again once its module is unloaded.
  std::unordered_map<size_t, bool> own_functions;
  // Only for kernels inside graphs, which are not launched one by one.
  std::unordered_map<size_t, bool> library_names;
  std::unordered_map<uint32_t, Owner> owners;
  std::unordered_map<void*, void*> graphs;
}& state = *new State;
thread_local bool is_harness = false;

size_t hash(const char* name) { return std::hash<std::string_view>()(name); }

bool starts_with(std::string_view text, std::initializer_list<std::string_view> prefixes) {
  return std::any_of(prefixes.begin(), prefixes.end(),
                     [&](auto prefix) { return text.substr(0, prefix.size()) == prefix; });
}

bool find_object(void* address, dl_phdr_info& found) {
  found.dlpi_addr = reinterpret_cast<uintptr_t>(address);
  auto visit = [](dl_phdr_info* object, size_t, void* data) {
    auto& found = *static_cast<dl_phdr_info*>(data);
    for (auto part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; ++part) {
      if (part->p_type == PT_LOAD &&
          found.dlpi_addr - object->dlpi_addr - part->p_vaddr < part->p_memsz) {
        found = *object;
        return 1;
      }
    }
    return 0;
  };
  return dl_iterate_phdr(visit, &found);
}

// A file that nvcc compiled holds the mangled name of each of its kernels.
bool defines(const dl_phdr_info& object, const char* name) {
  if (!starts_with(name, {"_Z"})) return false;
  return std::any_of(object.dlpi_phdr, object.dlpi_phdr + object.dlpi_phnum, [&](auto& part) {
    auto begin = reinterpret_cast<void*>(object.dlpi_addr + part.p_vaddr);
    return part.p_type == PT_LOAD && (part.p_flags & PF_R) &&
           memmem(begin, part.p_filesz, name, strlen(name) + 1);
  });
}

// A kernel is a library's if an installed library launches it, whatever it is called. This walks
// the stack from the driver up to the answer's own files or to the interpreter.
bool is_own_kernel(void* function, const char* name) {
  void* frames[64];
  std::string callers;
  bool own = true;
  for (int at = 0, count = backtrace(frames, 64); at < count && own; ++at) {
    dl_phdr_info object;
    if (!find_object(frames[at], object)) continue;
    const std::string_view path = object.dlpi_name, file = path.substr(path.rfind('/') + 1);
    if (starts_with(file, {"kbctl_tracer", "libcuda.", "libcupti", "libcudart"})) continue;
    if (path.empty() || starts_with(file, {"libpython"})) break;
    if (path[0] != '/' || starts_with(path, {state.scratch})) {
      if (defines(object, name)) return true;
      break;
    }
    if (callers.find(path) != callers.npos) continue;
    callers.append(path).append("\n");
    own = !starts_with(file, {"libtorch_cuda", "libcublas", "libcudnn", "libcufft", "libcurand",
                              "libcusolver", "libcusparse", "libcutensor", "libnccl", "xla_"}) &&
          !defines(object, name);
  }
  return call.python_thread() ? call.is_own(name, function, callers.c_str(), own) : own;
}

Owner owner_of(void* function, const char* name) {
  const size_t name_hash = hash(name), key = name_hash ^ reinterpret_cast<size_t>(function);
  std::unique_lock guard(state.lock);
  if (auto known = state.own_functions.find(key); known != state.own_functions.end()) {
    return known->second ? kAnswer : kLibrary;
  }
  guard.unlock();
  const bool own = is_own_kernel(function, name);
  guard.lock();
  state.own_functions[key] = own;
  if (!own) state.library_names[name_hash] = true;
  return own ? kAnswer : kLibrary;
}

void note(uint32_t correlation, Owner owner) {
  std::lock_guard guard(state.lock);
  state.owners[correlation] = owner;
}

// A thread that Python does not know could wait for Python's lock for ever.
template <typename Hook, typename Subject>
void* report(Hook hook, const CallbackData& data, Subject subject) {
  if (!hook || !call.python_thread()) return nullptr;
  is_harness = true;
  void* replacement = hook(!data.is_exit, subject);
  is_harness = false;
  return replacement;
}

void on_launch(Api api, const CallbackData& data) {
  void*& function = data.arguments[api == kLaunchEx];
  const char* name = data.symbol ? data.symbol : "";
  if (!data.is_exit) note(data.correlation, Owner(*data.kept = owner_of(function, name)));
  if (*data.kept != kAnswer) return;
  if (void* empty_kernel = report(call.on_kernel, data, name)) {
    function = empty_kernel;
    // Arguments that are packed into one buffer would not fit a kernel that takes none.
    if (!strstr(data.function_name, "Cooperative")) data.arguments[api == kLaunchEx ? 3 : 7] = 0;
  }
}

void on_graph(Api api, const CallbackData& data) {
  void *&executable = data.arguments[0], *graph = nullptr;
  // The program may destroy a graph once it has made it executable, so we keep a copy.
  if (api == kInstantiate && data.is_exit && !*data.result) {
    if (call.clone_graph(&graph, data.arguments[1])) graph = nullptr;
    std::lock_guard guard(state.lock);
    state.graphs[*static_cast<void**>(executable)] = graph;
  } else if (api != kInstantiate) {
    std::unique_lock guard(state.lock);
    if (api == kGraphUpdate) return void(state.graphs.erase(executable));
    graph = state.graphs[executable];
    guard.unlock();
    if (void* replacement = report(call.on_graph, data, graph)) executable = replacement;
  }
}

void on_driver_call(void*, uint32_t domain, uint32_t id, const CallbackData* data) {
  const Api api = domain == kDriverDomain && id < kApiCount ? state.apis[id] : kIgnored;
  if (api == kIgnored) return;
  if (is_harness) {
    if (!data->is_exit) note(data->correlation, kHarness);
  } else if (api == kLaunch || api == kLaunchEx) {
    on_launch(api, *data);
  } else if (api != kTransfer) {
    on_graph(api, *data);
  }
}

Api api_named(std::string_view name) {
  if (starts_with(name, {"cuLaunchKernelEx"})) return kLaunchEx;
  if (name.find("MultiDevice") != name.npos) return kIgnored;
  if (starts_with(name, {"cuLaunchKernel", "cuLaunchCooperativeKernel"})) return kLaunch;
  if (starts_with(name, {"cuMemcpy", "cuMemset"})) return kTransfer;
  if (starts_with(name, {"cuGraphLaunch"})) return kGraphLaunch;
  if (starts_with(name, {"cuGraphInstantiate"})) return kInstantiate;
  const bool changes = name.find("Set") != name.npos || name.find("Update") != name.npos;
  return changes && starts_with(name, {"cuGraphExec", "cuGraphNodeSetEnabled"}) ? kGraphUpdate
                                                                                : kIgnored;
}

void lend_buffer(uint8_t** buffer, size_t* size, size_t* most_records) {
  *buffer = static_cast<uint8_t*>(malloc(kBufferBytes));
  *size = *buffer ? kBufferBytes : 0;
  *most_records = 0;
}

void take_buffer(void*, uint32_t, uint8_t* buffer, size_t, size_t used) {
  for (Record* found = nullptr; !call.next_record(buffer, used, &found);) {
    Record record = {};
    if (found->kind == kKernel) {
      record = *found;
      if (!record.name) record.name = "";
    } else if (found->kind == kCopy || found->kind == kFill || found->kind == kPeerCopy) {
      memcpy(&record, found, offsetof(Record, completed));
      const size_t at = found->kind == kPeerCopy ? kPeerCopyCorrelation : kTransferCorrelation;
      memcpy(&record.correlation, reinterpret_cast<char*>(found) + at, sizeof record.correlation);
      record.name = found->kind == kFill ? "memset" : "memcpy";
    }
    std::lock_guard guard(state.lock);
    if (record.start && record.end >= record.start) state.records.push_back(record);
  }
  free(buffer);
}

void add(Row& row, const Record& record) {
  const uint64_t time = record.end - record.start;
  row.calls += 1;
  row.nanoseconds += time;
  if (record.kind != kKernel || time < row.longest) return;
  row.longest = time;
  row.is_kernel = true;
  std::copy_n(record.grid, 3, row.grid);
  std::copy_n(record.block, 3, row.block);
  row.registers = record.registers;
  row.shared = record.static_shared + record.dynamic_shared;
  row.local = record.local_per_thread;
}

template <typename Function>
void find(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
}

}  // namespace

extern "C" {

// Returns CUPTI's error code.
int kbctl_start(void* cupti, void* driver, const char* scratch, decltype(call.is_own) is_own) {
  int (*subscribe)(void**, decltype(&on_driver_call), void*);
  int (*name_of)(uint32_t, uint32_t, const char**);
  int (*enable_callback)(uint32_t, void*, uint32_t, uint32_t);
  int (*register_buffers)(decltype(&lend_buffer), decltype(&take_buffer));
  int (*enable)(uint32_t);
  find(cupti, "cuptiSubscribe", subscribe);
  find(cupti, "cuptiGetCallbackName", name_of);
  find(cupti, "cuptiEnableCallback", enable_callback);
  find(cupti, "cuptiActivityRegisterCallbacks", register_buffers);
  find(cupti, "cuptiActivityEnable", enable);
  find(cupti, "cuptiActivityGetNextRecord", call.next_record);
  find(cupti, "cuptiActivityFlushAll", call.flush);
  find(driver, "cuGraphClone", call.clone_graph);
  find(RTLD_DEFAULT, "PyGILState_GetThisThreadState", call.python_thread);
  call.is_own = is_own;
  state.scratch = scratch;
  void* subscriber;
  if (int error = subscribe(&subscriber, on_driver_call, nullptr)) return error;
  if (int error = register_buffers(lend_buffer, take_buffer)) return error;
  for (uint32_t kind : {kKernel, kCopy, kFill, kPeerCopy}) {
    if (int error = enable(kind)) return error;
  }
  for (uint32_t id = 1; id < kApiCount; ++id) {
    const char* name;
    if (name_of(kDriverDomain, id, &name) || !(state.apis[id] = api_named(name))) continue;
    if (int error = enable_callback(1, subscriber, kDriverDomain, id)) return error;
  }
  return 0;
}

// While this is on, what the calling thread sends to the device is left out of the trace.
void kbctl_set_harness(int on) { is_harness = on; }

void kbctl_watch(decltype(call.on_kernel) on_kernel, decltype(call.on_graph) on_graph) {
  call.on_kernel = on_kernel;
  call.on_graph = on_graph;
}

int kbctl_is_library(const char* name) {
  std::lock_guard guard(state.lock);
  return state.library_names.count(hash(name));
}

// Forgets all activity so far. The device must be idle.
void kbctl_reset() {
  call.flush(kForcedFlush);
  std::lock_guard guard(state.lock);
  state.records.clear();
  state.owners.clear();
}

// The nanoseconds from the first activity since the reset to the last. The device must be idle.
// The rows stay valid until this is called again.
uint64_t kbctl_read(Row** rows, size_t* count) {
  call.flush(kForcedFlush);
  std::lock_guard guard(state.lock);
  std::map<std::pair<std::string_view, bool>, Row> by_kernel;
  uint64_t first = UINT64_MAX, last = 0;
  for (const Record& record : state.records) {
    const auto noted = state.owners.find(record.correlation);
    const bool is_noted = noted != state.owners.end();
    if (is_noted && noted->second == kHarness) continue;
    const bool own = record.kind == kKernel && (is_noted ? noted->second == kAnswer
                                                         : !state.library_names.count(hash(record.name)));
    Row& row = by_kernel[{record.name, own}];
    row.name = record.name;
    row.own = own;
    add(row, record);
    first = std::min(first, record.start);
    last = std::max(last, record.end);
  }
  state.rows.clear();
  for (const auto& entry : by_kernel) state.rows.push_back(entry.second);
  *rows = state.rows.data();
  *count = state.rows.size();
  return last ? last - first : 0;
}

// The result is valid until this is called again.
const char* kbctl_demangle(const char* name) {
  static char* plain = nullptr;
  free(plain);
  plain = starts_with(name, {"_Z"}) ? abi::__cxa_demangle(name, nullptr, nullptr, nullptr) : nullptr;
  return plain ? plain : name;
}

}  // extern "C"
