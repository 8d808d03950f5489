// Preloaded, this makes a disk look full to a process and all that it starts.
// The file STATE says for which paths, how many more changes to them succeed, and how many bytes a
// change may take and always succeed.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static struct { long room, crumb; char prefix[]; } *state;
// A program that starts inside the sandbox may only read the count.
static int counts;

__attribute__((constructor)) static void map_state(void) {
  int file = syscall(SYS_openat, AT_FDCWD, STATE, O_RDWR);
  if (!(counts = file >= 0)) file = syscall(SYS_openat, AT_FDCWD, STATE, O_RDONLY);
  state = mmap(NULL, 4096, PROT_READ | (counts ? PROT_WRITE : 0), MAP_SHARED, file, 0);
  close(file);
}

static int is_on_disk(const char* path) {
  char whole[8192] = "";
  if (!state) map_state();
  if (*path != '/' && getcwd(whole, 4096)) strcat(whole, "/");
  return !strncmp(strncat(whole, path, 4000), state->prefix, strlen(state->prefix));
}

static int is_open_on_disk(int file) {
  char link[64], path[4096] = "";
  snprintf(link, sizeof link, "/proc/self/fd/%d", file);
  return readlink(link, path, sizeof path - 1) > 0 && *path == '/' && is_on_disk(path);
}

static int lacks_room(long bytes) {
  if (bytes <= state->crumb) return 0;
  if ((counts ? __atomic_fetch_sub(&state->room, 1, __ATOMIC_SEQ_CST) : state->room) > 0) return 0;
  errno = ENOSPC;
  return 1;
}

static int cannot_create(const char* path) {
  return is_on_disk(path) && access(path, F_OK) && lacks_room(1);
}

// The last write that succeeds is cut short.
ssize_t write(int file, const void* data, size_t size) {
  if (is_open_on_disk(file)) {
    if (lacks_room(size)) return -1;
    if (state->room == 0 && size > state->crumb) size = (size + 1) / 2;
  }
  return syscall(SYS_write, file, data, size);
}

int open64(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  int mode = va_arg(rest, int);
  va_end(rest);
  if (flags & O_CREAT && cannot_create(path)) return -1;
  return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

int mkdir(const char* path, mode_t mode) {
  return cannot_create(path) ? -1 : syscall(SYS_mkdirat, AT_FDCWD, path, mode);
}

// The C library's own writes cannot be intercepted, so a compiler fails as it opens its output.
FILE* fopen(const char* path, const char* mode) {
  if (*mode == 'w' && is_on_disk(path) && lacks_room(LONG_MAX)) return NULL;
  return REAL(fopen)(path, mode);
}

FILE* fopen64(const char* path, const char* mode) { return fopen(path, mode); }

int fstatvfs64(int file, struct statvfs64* disk) {
  int result = REAL(fstatvfs64)(file, disk);
  if (is_open_on_disk(file) && state->room <= 0) disk->f_bavail = 0;
  return result;
}

int statvfs64(const char* path, struct statvfs64* disk) {
  int result = REAL(statvfs64)(path, disk);
  if (is_on_disk(path) && state->room <= 0) disk->f_bavail = 0;
  return result;
}

// The harness starts itself again with a clean environment.
int execve(const char* path, char* const arguments[], char* const environment[]) {
  char* kept[1024] = {"LD_PRELOAD=" LIBRARY};
  for (int at = 0; at < 1022 && environment[at]; ++at) kept[at + 1] = environment[at];
  return syscall(SYS_execve, path, arguments, kept);
}
