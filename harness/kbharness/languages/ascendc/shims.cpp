// Loaded into CANN's build tools, to give them two things that the sandbox withholds.
// Named semaphores, which are the locks of Python's multiprocessing, live in the scratch folder
// and not in /dev/shm. The user and the group have a name, without the system's lists of them.
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <semaphore.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static char kName[] = "kbctl", kNothing[] = "", kShell[] = "/bin/sh";
static char* kNoMembers[] = {nullptr};

static char* scratch() {
  char* folder = getenv("TMPDIR");
  return folder ? folder : kNothing;
}

struct SemaphoreFile {
  char path[PATH_MAX];
  explicit SemaphoreFile(const char* name) {
    snprintf(path, sizeof path, "%s/semaphore.%s", scratch(), name + (name[0] == '/'));
  }
};

extern "C" {

sem_t* sem_open(const char* name, int flags, ...) {
  SemaphoreFile file(name);
  int descriptor = flags & O_CREAT ? open(file.path, O_RDWR | O_CREAT | O_EXCL, 0600) : -1;
  bool is_new = descriptor >= 0;
  if (!is_new && !(flags & O_EXCL)) descriptor = open(file.path, O_RDWR);
  if (descriptor < 0) return SEM_FAILED;
  void* memory = ftruncate(descriptor, sizeof(sem_t))
                     ? MAP_FAILED
                     : mmap(0, sizeof(sem_t), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  close(descriptor);
  if (memory == MAP_FAILED) return SEM_FAILED;
  if (is_new) {
    va_list mode_and_value;
    va_start(mode_and_value, flags);
    va_arg(mode_and_value, unsigned);
    sem_init(static_cast<sem_t*>(memory), 1, va_arg(mode_and_value, unsigned));
    va_end(mode_and_value);
  }
  return static_cast<sem_t*>(memory);
}

int sem_close(sem_t* semaphore) { return munmap(semaphore, sizeof(sem_t)); }

int sem_unlink(const char* name) { return unlink(SemaphoreFile(name).path); }

int getpwuid_r(uid_t user, passwd* entry, char*, size_t, passwd** found) {
  *entry = {kName, kNothing, user, getgid(), kNothing, scratch(), kShell};
  *found = entry;
  return 0;
}

int getgrgid_r(gid_t id, group* entry, char*, size_t, group** found) {
  *entry = {kName, kNothing, id, kNoMembers};
  *found = entry;
  return 0;
}

passwd* getpwuid(uid_t user) {
  static passwd entry, *found;
  char unused;
  getpwuid_r(user, &entry, &unused, 0, &found);
  return found;
}

group* getgrgid(gid_t id) {
  static group entry, *found;
  char unused;
  getgrgid_r(id, &entry, &unused, 0, &found);
  return found;
}
}
