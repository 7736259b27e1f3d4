/* Has the kernel confine a process and all that it forks. Nothing here can be undone.
 *
 * Landlock forbids changes to files outside one folder. It does not cover modes, times or descriptors that are open
 * already, and its denials are silent. So a seccomp filter also suspends every system call that is not known to be
 * harmless, until a supervisor in another process has judged it (mcheck/_engines/scenario/sandbox/policy.py). */
#include "binding.h"

#include <errno.h>
#include <signal.h>

static struct sigaction earlier_handler;
static volatile uintptr_t *fault_address;

/* The faulting instruction runs again after this returns, and then meets the earlier handler. */
static void note_fault(int number, siginfo_t *info, UNUSED void *context) {
    *fault_address = (uintptr_t)info->si_addr;
    sigaction(number, &earlier_handler, NULL);
    if (info->si_code <= 0) /* it was sent, so it would not recur by itself */
        raise(number);
}

PyObject *py_note_faults(UNUSED PyObject *module, PyObject *args) {
    unsigned long long slot;
    REQUIRE(PyArg_ParseTuple(args, "K", &slot));
    fault_address = (uintptr_t *)(uintptr_t)slot;
    struct sigaction action = {.sa_sigaction = note_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    return sigaction(SIGSEGV, &action, &earlier_handler) ? PyErr_SetFromErrno(PyExc_OSError) : none_if(true);
}

#if defined(__linux__) && (defined(__x86_64__) || defined(__aarch64__))

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#ifdef __x86_64__
#define ARCHITECTURE AUDIT_ARCH_X86_64
#define ON_X86(...) __VA_ARGS__
#else
#define ARCHITECTURE AUDIT_ARCH_AARCH64
#define ON_X86(...)
#endif

/* Wheels are built on headers that are older than these. From 424 on, every architecture has the same numbers. */
enum { FIRST_RECENT_CALL = 424, CLOSE_RANGE = 436, FUTEX_WAITV = 449 };
enum { CREATE_RULESET = 444, ADD_RULE, RESTRICT_SELF, ASK_VERSION = 1, PATH_BENEATH = 1 };
enum { WRITE_FILE = 1 << 1, MAKE_AND_REMOVE = 0x1ff0, REFER = 1 << 13, TRUNCATE = 1 << 14 };
enum { NOTIFY = 0x7fc00000, NEW_LISTENER = 1 << 3, KEEP_SPECULATING = 1 << 2 };

// clang-format off
/* These only look, or change nothing but the process itself. */
#define HARMLESS(X) \
    X(futex) X(munmap) X(mprotect) X(brk) X(mremap) X(msync) X(mincore) X(mlock) X(mlock2) X(munlock) X(mlockall) \
    X(munlockall) X(mbind) X(get_mempolicy) X(set_mempolicy) X(membarrier) X(memfd_create) X(pkey_alloc) X(pkey_free) \
    X(pkey_mprotect) X(close) X(lseek) X(fstat) X(newfstatat) X(statx) X(statfs) X(fstatfs) X(faccessat) X(readlinkat) \
    X(getdents64) X(getcwd) X(chdir) X(fchdir) X(umask) X(getxattr) X(lgetxattr) X(fgetxattr) X(listxattr) \
    X(llistxattr) X(flistxattr) X(fsync) X(fdatasync) X(sync) X(syncfs) X(sync_file_range) X(fadvise64) X(readahead) \
    X(pipe2) X(socketpair) X(eventfd2) X(epoll_create1) X(timerfd_create) X(timerfd_gettime) X(signalfd4) \
    X(inotify_init1) X(rt_sigaction) X(rt_sigprocmask) X(rt_sigreturn) X(rt_sigpending) X(rt_sigsuspend) \
    X(rt_sigtimedwait) X(sigaltstack) X(restart_syscall) X(clock_gettime) X(clock_getres) X(clock_nanosleep) \
    X(nanosleep) X(gettimeofday) X(times) X(getitimer) X(setitimer) X(timer_create) X(timer_settime) X(timer_gettime) \
    X(timer_getoverrun) X(timer_delete) X(getpid) X(getppid) X(gettid) X(getuid) X(geteuid) X(getgid) X(getegid) \
    X(getgroups) X(getresuid) X(getresgid) X(getpgid) X(getsid) X(getpriority) X(getrlimit) X(setrlimit) X(getrusage) \
    X(getcpu) X(getrandom) X(capget) X(uname) X(sysinfo) X(prctl) X(sched_yield) X(sched_getaffinity) \
    X(sched_getparam) X(sched_getscheduler) X(sched_getattr) X(sched_get_priority_max) X(sched_get_priority_min) \
    X(set_tid_address) X(set_robust_list) X(rseq) X(wait4) X(waitid) X(exit) X(exit_group) \
    ON_X86(X(stat) X(lstat) X(access) X(readlink) X(getdents) X(pipe) X(eventfd) X(epoll_create) X(inotify_init) \
           X(signalfd) X(alarm) X(pause) X(time) X(getpgrp) X(arch_prctl))

/* These are harmless unless their first argument is an inherited descriptor. Any other was opened under the filter. */
#define ON_A_DESCRIPTOR(X) \
    X(read) X(readv) X(pread64) X(preadv) X(preadv2) X(write) X(writev) X(pwrite64) X(pwritev) X(pwritev2) X(sendfile) \
    X(ftruncate) X(fallocate) X(fcntl) X(flock) X(dup) X(dup3) X(epoll_ctl) X(timerfd_settime) X(inotify_add_watch) \
    X(inotify_rm_watch) X(getsockname) X(getpeername) X(getsockopt) X(setsockopt) X(shutdown) ON_X86(X(dup2))

/* These are harmless if their first argument is 0, which stands for the caller. */
#define ON_A_PROCESS(X) X(prlimit64) X(sched_setaffinity) X(sched_setscheduler) X(sched_setparam) X(sched_setattr)

/* The supervisor is told the names of these, and only the numbers of all others. */
#define NAMED(X) \
    ON_A_DESCRIPTOR(X) ON_A_PROCESS(X) X(mmap) X(copy_file_range) X(splice) X(ioctl) X(openat) X(truncate) X(mkdirat) \
    X(mknodat) X(unlinkat) X(renameat) X(renameat2) X(linkat) X(symlinkat) X(fchmod) X(fchmodat) X(fchown) X(fchownat) \
    X(utimensat) X(setxattr) X(lsetxattr) X(fsetxattr) X(removexattr) X(lremovexattr) X(fremovexattr) X(connect) \
    X(bind) X(listen) X(accept) X(accept4) X(sendto) X(sendmsg) X(sendmmsg) X(recvfrom) X(recvmsg) X(recvmmsg) \
    X(clone) X(execve) X(execveat) X(kill) X(tkill) X(tgkill) X(setpriority) X(ppoll) X(pselect6) X(epoll_pwait) \
    X(shmget) X(shmat) X(semget) X(semop) X(msgget) X(mq_open) X(madvise) X(mount) X(chroot) X(unshare) X(setns) \
    X(ptrace) X(setuid) X(setgid) X(setgroups) X(setsid) X(setpgid) X(clock_settime) X(perf_event_open) \
    ON_X86(X(open) X(creat) X(mkdir) X(mknod) X(unlink) X(rmdir) X(rename) X(link) X(symlink) X(chmod) X(chown) \
           X(lchown) X(utime) X(utimes) X(futimesat) X(fork) X(vfork) X(poll) X(select) X(epoll_wait))
// clang-format on

#define NUMBER(name) SYS_##name,
#define COUNT(array) (sizeof(array) / sizeof *(array))

typedef struct {
    struct sock_filter code[1024];
    unsigned short length;
} Filter;

static void emit(Filter *f, unsigned short operation, u32 operand, u8 if_true, u8 if_false) {
    f->code[f->length++] = (struct sock_filter){operation, if_true, if_false, operand};
}

static void load(Filter *f, size_t offset) { emit(f, BPF_LD | BPF_W | BPF_ABS, (u32)offset, 0, 0); }
static void answer(Filter *f, u32 action) { emit(f, BPF_RET | BPF_K, action, 0, 0); }

static void answer_if(Filter *f, unsigned short test, u32 operand, u32 action) {
    emit(f, BPF_JMP | test | BPF_K, operand, 0, 1);
    answer(f, action);
}

static void answer_unless(Filter *f, unsigned short test, u32 operand, u32 action) {
    emit(f, BPF_JMP | test | BPF_K, operand, 1, 0);
    answer(f, action);
}

/* The tests between `begin_call` and `end_call` apply to one system call, and see the low half of one argument. */
static size_t begin_call(Filter *f, u32 number, size_t argument) {
    emit(f, BPF_JMP | BPF_JEQ | BPF_K, number, 0, 0);
    load(f, offsetof(struct seccomp_data, args) + 8 * argument);
    return f->length - 2;
}

static void end_call(Filter *f, size_t start, u32 otherwise) {
    answer(f, otherwise);
    f->code[start].jf = (u8)(f->length - start - 1);
}

static void decide_by(Filter *f, u32 number, size_t argument, unsigned short test, u32 operand, u32 then,
                      u32 otherwise) {
    size_t start = begin_call(f, number, argument);
    answer_if(f, test, operand, then);
    end_call(f, start, otherwise);
}

static void guard_descriptor(Filter *f, u32 number, size_t argument, u32 first, u32 stop) {
    size_t start = begin_call(f, number, argument);
    answer_if(f, BPF_JGE, stop, SECCOMP_RET_ALLOW);
    answer_if(f, BPF_JGE, first, NOTIFY);
    end_call(f, start, SECCOMP_RET_ALLOW);
}

typedef struct {
    u32 number;
    size_t flags; /* the position of that argument */
} Opening;
#define OPEN {SYS_open, 1}

static void build(Filter *f, u32 first, u32 stop, u32 channel) {
    static const u32 harmless[] = {HARMLESS(NUMBER) CLOSE_RANGE, FUTEX_WAITV};
    static const u32 on_a_descriptor[] = {ON_A_DESCRIPTOR(NUMBER)}, on_a_process[] = {ON_A_PROCESS(NUMBER)};
    static const u32 harmless_requests[] = {TCGETS, TIOCGWINSZ, TIOCGPGRP, FIOCLEX, FIONCLEX, FIONBIO, FIONREAD};
    static const Opening openings[] = {{SYS_openat, 2}, ON_X86(OPEN)};
    const u32 allow = SECCOMP_RET_ALLOW;

    load(f, offsetof(struct seccomp_data, arch));
    answer_unless(f, BPF_JEQ, ARCHITECTURE, SECCOMP_RET_ERRNO | ENOSYS);
    load(f, offsetof(struct seccomp_data, nr));
    for (size_t i = 0; i < COUNT(on_a_descriptor); i++)
        guard_descriptor(f, on_a_descriptor[i], 0, first, stop);
    guard_descriptor(f, SYS_mmap, 4, first, stop);
    guard_descriptor(f, SYS_copy_file_range, 2, first, stop);
    guard_descriptor(f, SYS_splice, 2, first, stop);
    /* Even an opening for reading is judged, since to read a named pipe or a device is to change it. */
    for (size_t i = 0; i < COUNT(openings); i++) {
        size_t opening = begin_call(f, openings[i].number, openings[i].flags);
        answer_if(f, BPF_JSET, O_WRONLY | O_RDWR | O_CREAT | O_TRUNC, NOTIFY);
        answer_if(f, BPF_JSET, O_DIRECTORY | O_PATH, allow);
        end_call(f, opening, NOTIFY);
    }
    decide_by(f, SYS_clone, 0, BPF_JSET, CLONE_THREAD, allow, NOTIFY);
    decide_by(f, SYS_madvise, 2, BPF_JEQ, MADV_REMOVE, NOTIFY, allow);
    decide_by(f, SYS_sendmsg, 0, BPF_JEQ, channel, allow, NOTIFY);
    /* The C library asks the kernel for the machine's addresses in this way, and does without if it cannot. */
    decide_by(f, SYS_socket, 0, BPF_JEQ, AF_NETLINK, SECCOMP_RET_ERRNO | EAFNOSUPPORT, allow);
    for (size_t i = 0; i < COUNT(on_a_process); i++)
        decide_by(f, on_a_process[i], 0, BPF_JEQ, 0, allow, NOTIFY);
    size_t start = begin_call(f, SYS_ioctl, 1);
    for (size_t i = 0; i < COUNT(harmless_requests); i++)
        answer_if(f, BPF_JEQ, harmless_requests[i], allow);
    end_call(f, start, NOTIFY);
    for (size_t i = 0; i < COUNT(harmless); i++)
        answer_if(f, BPF_JEQ, harmless[i], allow);
    /* Recent calls, such as clone3, openat2 and io_uring's, keep their arguments where no filter can see them. Programs
     * take this answer for an older kernel, and use the calls above. */
    answer_if(f, BPF_JGE, FIRST_RECENT_CALL, SECCOMP_RET_ERRNO | ENOSYS);
    answer(f, NOTIFY);
}

PyObject *py_filter_calls(UNUSED PyObject *module, PyObject *args) {
    unsigned first, stop, channel;
    REQUIRE(PyArg_ParseTuple(args, "III", &first, &stop, &channel));
    Filter filter = {0};
    build(&filter, first, stop, channel);
    struct sock_fprog program = {filter.length, filter.code};
    long listener = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
                        ? -1
                        : syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, NEW_LISTENER | KEEP_SPECULATING, &program);
    return listener < 0 ? PyErr_SetFromErrno(PyExc_OSError) : PyLong_FromLong(listener);
}

static bool permit(long ruleset, const char *path, u64 rights) {
    struct __attribute__((packed)) {
        u64 rights;
        int32_t descriptor;
    } rule = {rights, open(path, O_PATH | O_CLOEXEC)};
    if (rule.descriptor < 0)
        return false;
    bool added = !syscall(ADD_RULE, ruleset, PATH_BENEATH, &rule, 0);
    close(rule.descriptor);
    return added;
}

PyObject *py_restrict_files(UNUSED PyObject *module, PyObject *args) {
    const char *folder;
    REQUIRE(PyArg_ParseTuple(args, "y", &folder));
    long version = syscall(CREATE_RULESET, NULL, 0, ASK_VERSION);
    if (version == 1) /* it would forbid every move from one folder to another, even inside the execution's own */
        errno = EOPNOTSUPP;
    u64 on_files = WRITE_FILE | (version > 2 ? TRUNCATE : 0), changes = on_files | MAKE_AND_REMOVE | REFER;
    long ruleset = version > 1 ? syscall(CREATE_RULESET, &changes, sizeof changes, 0) : -1;
    if (ruleset < 0)
        return PyErr_SetFromErrno(PyExc_OSError);
    bool done = permit(ruleset, folder, changes) && permit(ruleset, "/dev/null", on_files) &&
                !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) && !syscall(RESTRICT_SELF, ruleset, 0);
    PyObject *result = done ? none_if(true) : PyErr_SetFromErrno(PyExc_OSError);
    close((int)ruleset);
    return result;
}

PyObject *py_call_name(UNUSED PyObject *module, PyObject *args) {
    int number;
    REQUIRE(PyArg_ParseTuple(args, "i", &number));
#define CASE(name)   \
    case SYS_##name: \
        return PyUnicode_FromString(#name);
    switch (number) { NAMED(CASE) }
    return PyUnicode_FromFormat("number %d", number);
}

PyObject *py_signal_thread(UNUSED PyObject *module, PyObject *args) {
    int process, thread, number;
    REQUIRE(PyArg_ParseTuple(args, "iii", &process, &thread, &number));
    return syscall(SYS_tgkill, process, thread, number) ? PyErr_SetFromErrno(PyExc_OSError) : none_if(true);
}

PyObject *py_die_with_parent(UNUSED PyObject *module, UNUSED PyObject *args) {
    return prctl(PR_SET_PDEATHSIG, SIGKILL) ? PyErr_SetFromErrno(PyExc_OSError) : none_if(true);
}

#else

#define UNSUPPORTED(name)                                                 \
    PyObject *py_##name(UNUSED PyObject *module, UNUSED PyObject *args) { \
        errno = ENOSYS;                                                   \
        return PyErr_SetFromErrno(PyExc_OSError);                         \
    }
UNSUPPORTED(filter_calls)
UNSUPPORTED(restrict_files)
UNSUPPORTED(call_name)
UNSUPPORTED(signal_thread)
UNSUPPORTED(die_with_parent)

#endif
