/* Tells a Python listener what SQLite does to files, and lets it stand for SQLite's sleep and clock.
 *
 * All of that passes through a VFS (https://sqlite.org/vfs.html), whose functions are replaced in place, so that
 * connections which are open already are covered too. Some builds of Python hide SQLite's symbols, so the VFS is
 * reached from a connection. These are not ctypes callbacks because SQLite also unlocks while Python has an exception
 * in flight, which those would lose. Nothing here can be undone. */
#include "binding.h"

#include <errno.h>
#include <sys/mman.h>

typedef struct File File;
typedef struct Vfs Vfs;

/* `sqlite3_io_methods`, as far as its second version. */
typedef struct {
    int version;
    int (*close)(File *);
    void *read;
    int (*write)(File *, const void *, int, long long);
    int (*truncate)(File *, long long);
    int (*sync)(File *, int);
    void *size;
    int (*lock)(File *, int);
    int (*unlock)(File *, int);
    void *is_reserved;
    int (*control)(File *, int, void *);
    void *sector_size, *characteristics, *map_shared;
    int (*lock_shared)(File *, int, int, int);
    void *barrier;
    int (*unmap_shared)(File *, int);
} Methods;

/* How `unixFile` begins. */
struct File {
    Methods *methods;
    Vfs *vfs;
    void *inode;
    int descriptor;
};

/* `sqlite3_vfs`, as far as its second version. */
struct Vfs {
    int version, file_size, longest_path;
    Vfs *next;
    const char *name;
    Methods *(**find_methods)(const char *, File *);
    int (*open)(Vfs *, const char *, File *, int, int *);
    int (*remove)(Vfs *, const char *, int);
    int (*access)(Vfs *, const char *, int, int *);
    void *full_path, *open_library, *library_error, *find_symbol, *close_library, *randomness;
    int (*sleep)(Vfs *, int);
    void *days, *last_error;
    int (*milliseconds)(Vfs *, long long *);
};

enum { DONE = 0, LOCK_STATE = 1, SHARED_SLOTS = 8, UNLOCK_SHARED = 1 | 4, MOST_TABLES = 8 };

static PyObject *listener;
static Vfs real_vfs;
static Methods *tables[MOST_TABLES], real_methods[MOST_TABLES];

static const Methods *real(File *file) {
    size_t at = 0;
    while (at + 1 < MOST_TABLES && tables[at] != file->methods)
        at++;
    return &real_methods[at];
}

/* Calls `listener(event, *values)`, whose answer is a number, or None for 0. The format is that of the whole tuple. */
static long long tell(const char *format, ...) {
    int saved = errno;
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    va_list values;
    va_start(values, format);
    PyObject *args = Py_VaBuildValue(format, values), *answer = args ? PyObject_CallObject(listener, args) : NULL;
    va_end(values);
    long long number = answer && answer != Py_None ? PyLong_AsLongLong(answer) : 0;
    if (PyErr_Occurred())
        PyErr_WriteUnraisable(listener);
    Py_XDECREF(args);
    Py_XDECREF(answer);
    PyErr_Restore(type, error, traceback);
    PyGILState_Release(state);
    errno = saved;
    return number;
}

static unsigned long long address(File *file) { return (uintptr_t)file; }

static int level(File *file) {
    int held = 0;
    real(file)->control(file, LOCK_STATE, &held);
    return held;
}

/* The listener may clear the way after a failure, and then asks for another attempt. */
static int change_lock(File *file, int wanted, int (*change)(File *, int)) {
    int held = level(file), result;
    tell("(sii)", "will_lock", held, wanted);
    do
        result = change(file, wanted);
    while (tell("(sKiiii)", "locked", address(file), file->descriptor, held, wanted, result));
    return result;
}

static int on_lock(File *file, int wanted) {
    return level(file) >= wanted ? DONE : change_lock(file, wanted, real(file)->lock);
}

static int on_unlock(File *file, int wanted) {
    return level(file) <= wanted ? real(file)->unlock(file, wanted) : change_lock(file, wanted, real(file)->unlock);
}

static int on_lock_shared(File *file, int slot, int count, int flags) {
    tell("(sii)", "will_lock_log", slot, flags);
    int result = real(file)->lock_shared(file, slot, count, flags);
    tell("(sKiiii)", "locked_log", address(file), file->descriptor, slot, flags, result);
    return result;
}

static int on_write(File *file, const void *data, int size, long long offset) {
    tell("(si)", "write", file->descriptor);
    return real(file)->write(file, data, size, offset);
}

static int on_truncate(File *file, long long size) {
    tell("(si)", "write", file->descriptor);
    return real(file)->truncate(file, size);
}

static int on_close(File *file) {
    tell("(sK)", "close", address(file));
    return real(file)->close(file);
}

/* Nothing in an execution can lose power. */
static int on_sync(UNUSED File *file, UNUSED int flags) { return DONE; }

static int on_open(Vfs *vfs, const char *path, File *file, int flags, int *granted) {
    bool existed = path && !access(path, F_OK);
    int result = real_vfs.open(vfs, path, file, flags, granted);
    tell("(syi)", "open", path, !existed && result == DONE);
    return result;
}

static int on_remove(Vfs *vfs, const char *path, UNUSED int syncs) {
    tell("(sy)", "remove", path);
    return real_vfs.remove(vfs, path, 0);
}

static int on_access(Vfs *vfs, const char *path, int flags, int *answer) {
    tell("(syi)", "open", path, 0);
    return real_vfs.access(vfs, path, flags, answer);
}

static int on_sleep(Vfs *vfs, int microseconds) {
    return tell("(si)", "sleep", microseconds) ? microseconds : real_vfs.sleep(vfs, microseconds);
}

static int on_milliseconds(Vfs *vfs, long long *now) {
    return (*now = tell("(s)", "now")) ? DONE : real_vfs.milliseconds(vfs, now);
}

/* The tables are constants. One may share its page with code, which has to stay executable. */
static bool make_writable(Methods *table) {
    uintptr_t start = (uintptr_t)table & ~((uintptr_t)sysconf(_SC_PAGESIZE) - 1);
    size_t size = (uintptr_t)(table + 1) - start;
    return !mprotect((void *)start, size, PROT_READ | PROT_WRITE | PROT_EXEC) ||
           !mprotect((void *)start, size, PROT_READ | PROT_WRITE);
}

static bool take_over(Methods *table) {
    size_t at = 0;
    while (at < MOST_TABLES && tables[at] && tables[at] != table)
        at++;
    if (at == MOST_TABLES || tables[at])
        return at < MOST_TABLES;
    if (!make_writable(table))
        return false;
    tables[at] = table;
    real_methods[at] = *table;
    table->close = on_close, table->write = on_write, table->truncate = on_truncate, table->sync = on_sync;
    table->lock = on_lock, table->unlock = on_unlock, table->lock_shared = on_lock_shared;
    return true;
}

PyObject *py_listen_to_sqlite(UNUSED PyObject *module, PyObject *args) {
    /* A `Connection` begins with its `sqlite3`, and that with its VFS. The default one is the first of a list. */
    struct {
        PyObject_HEAD Vfs **database;
    } *connection;
    PyObject *given;
    REQUIRE(PyArg_ParseTuple(args, "OO", &connection, &given) && valid(!listener, "there is a listener already") &&
            valid(!strcmp(*(const char **)((PyVarObject *)Py_TYPE((PyObject *)connection) + 1), "sqlite3.Connection") &&
                      connection->database,
                  "expected an open connection"));
    Vfs *first = *connection->database;
    REQUIRE(valid(first->version >= 2 && !strcmp(first->name, "unix"), "its default VFS is not the usual one"));
    listener = Py_NewRef(given);
    real_vfs = *first;
    for (Vfs *vfs = first; vfs; vfs = vfs->next)
        if (vfs->open == real_vfs.open) {
            REQUIRE(valid(take_over((*vfs->find_methods)(NULL, NULL)), "its methods cannot be replaced"));
            vfs->open = on_open, vfs->remove = on_remove, vfs->access = on_access;
            vfs->sleep = on_sleep, vfs->milliseconds = on_milliseconds;
        }
    Py_RETURN_NONE;
}

PyObject *py_abandon_sqlite_file(UNUSED PyObject *module, PyObject *args) {
    unsigned long long given;
    int has_log;
    REQUIRE(PyArg_ParseTuple(args, "Kp", &given, &has_log));
    File *file = (File *)(uintptr_t)given;
    if (has_log) {
        for (int slot = 0; slot < SHARED_SLOTS; slot++)
            real(file)->lock_shared(file, slot, 1, UNLOCK_SHARED);
        real(file)->unmap_shared(file, 0);
    }
    real(file)->unlock(file, 0);
    Py_RETURN_NONE;
}
