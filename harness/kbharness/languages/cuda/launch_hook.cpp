// Linked into every CUDA extension with --wrap, so that the harness hears of the extension's own
// launches and of no library's. Outside a watched call it costs one increment.
struct Dim3 { unsigned x, y, z; };
using Size = decltype(sizeof 0);

#pragma GCC visibility push(default)
extern "C" {
void* PyGILState_GetThisThreadState() __attribute__((weak));

long kbctl_launches = 0;
// Called with 1 before a launch, when a nonzero result drops it, and with 0 after.
int (*kbctl_launch_hook)(int) = nullptr;
}
#pragma GCC visibility pop

template <typename Launch>
static int report(Launch launch) {
  ++kbctl_launches;
  // The hook takes the GIL, which a thread that Python does not know could wait on for ever.
  const auto hook = kbctl_launch_hook;
  if (!hook || !PyGILState_GetThisThreadState()) return launch();
  const int error = hook(1) ? 0 : launch();
  hook(0);
  return error;
}

#define WRAP(name, parameters, arguments)                      \
  extern "C" int __real_##name parameters __attribute__((weak)); \
  extern "C" __attribute__((visibility("hidden"))) int __wrap_##name parameters { \
    return report([&] { return __real_##name arguments; });    \
  }
#define WRAP_KERNEL(name) \
  WRAP(name, (void* f, Dim3 g, Dim3 b, void** a, Size m, void* s), (f, g, b, a, m, s))

WRAP_KERNEL(cudaLaunchKernel)
WRAP_KERNEL(cudaLaunchKernel_ptsz)
WRAP_KERNEL(__cudaLaunchKernel)
WRAP_KERNEL(__cudaLaunchKernel_ptsz)
WRAP_KERNEL(cudaLaunchCooperativeKernel)
WRAP_KERNEL(cudaLaunchCooperativeKernel_ptsz)
WRAP(cudaLaunchKernelExC, (void* c, void* f, void** a), (c, f, a))
WRAP(cudaLaunchKernelExC_ptsz, (void* c, void* f, void** a), (c, f, a))
WRAP(cudaGraphLaunch, (void* g, void* s), (g, s))
WRAP(cudaGraphLaunch_ptsz, (void* g, void* s), (g, s))
WRAP(cuLaunchKernel,
     (void* f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
      unsigned m, void* s, void** a, void** e),
     (f, gx, gy, gz, bx, by, bz, m, s, a, e))
