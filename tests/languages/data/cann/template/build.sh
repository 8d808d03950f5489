#!/bin/bash
set -eu
[ -z "${ASCEND_CUSTOM_OPP_PATH:-}" ]
# CANN's compiler is a Python program that takes locks, and asks who the user is.
python -I -c "
import multiprocessing, os, pwd
lock = multiprocessing.Lock()
holder = multiprocessing.get_context('fork').Process(target=lock.acquire)
holder.start(), holder.join()
assert not lock.acquire(block=False) and pwd.getpwuid(os.getuid()).pw_name"
stage=build_out/_CPack_Packages/Linux/External/custom_opp_debian_x86_64.run
vendor=$stage/packages/vendors/customize
mkdir -p "$vendor/op_api/lib" "$vendor/op_impl/ai_core/tbe/kernel/ascend910b" build_out/src
said=$(c++ -fPIC -c "$PWD"/op_host/*.cpp -o build_out/host.o 2>&1) ||
    { echo "build ops lib error: $said" >&2; exit 2; }
cp op_kernel/*.cpp build_out/src
./kernel.sh "$vendor/op_impl/ai_core/tbe/kernel/ascend910b/kernel.o"
c++ -shared build_out/host.o $(find "$vendor" -name '*.o') -o "$vendor/op_api/lib/libcust_opapi.so"
cat install.sh > "$stage/install.sh"
