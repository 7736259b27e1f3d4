/* Keeps account of what watched code does, for as long as nothing else runs.
 *
 * Only mcheck's own Python looks at the world or changes it. So between two of its frames, the sites that are passed
 * and the accesses that are made can be kept here, each once, and handed over just before the next frame begins. If an
 * object has died by then, and no access to it was ever handed over, no other thread has used it or ever will. Its
 * accesses are dropped. mcheck/_engines/scenario/memory/shortcuts.py has the keeper that all this goes to. */
#include "scenario.h"

typedef struct {
    PyObject *site; /* NULL in an empty slot */
    Key key;
    u32 mode, serial;
} Access;

/* The accesses to one object. */
typedef struct {
    PyObject *object; /* borrowed, or NULL once it is dead */
    Access *slots;
    u32 number, count, capacity; /* the capacity is a power of two, or 0 */
    u32 next_free;
    bool has_dict;
} Account;

typedef struct {
    PyObject *text;
    Py_ssize_t left, passed; /* how many more times it may be passed unseen, and has been */
    u64 opening;             /* of the ledger, for which those two hold */
} Site;

static PyObject *keeper;
static _Thread_local enum { UNASKED, OPEN, REFUSED } state;
static struct {
    u64 opening;
    int is_threaded, is_in_callback;
    Py_ssize_t passes_left;
    PyObject *site;       /* the last that was passed, or None */
    PyObject *first_site; /* as it was at the opening */
    Objects passed;       /* each a Site */
    Account *accounts;    /* the first is left empty, so that 0 can stand for none in a tag */
    u32 len, capacity, first_free;
    struct {
        PyObject *frame; /* only compared */
        long line;
        Py_ssize_t left, rounds;
    } loop;
} ledger;
static PointerMap sites;

void keep_ledger_for(PyObject *given) { keeper = Py_NewRef(given); }

PyObject *ask_keeper(const char *method, PyObject *one, PyObject *other) {
    PyObject *function = PyObject_GetAttrString(keeper, method);
    Suspension before = suspend_events();
    PyObject *answer = function ? PyObject_CallFunctionObjArgs(function, one, other, NULL) : NULL;
    resume_events(before);
    Py_XDECREF(function);
    return answer;
}

static Py_ssize_t ask_count(const char *method, PyObject *one, PyObject *other) {
    PyObject *answer = ask_keeper(method, one, other);
    Py_ssize_t count = answer ? PyLong_AsSsize_t(answer) : 0;
    Py_XDECREF(answer);
    return count;
}

static Account *new_account(PyObject *object, u32 number) {
    u32 at = ledger.first_free;
    if (at)
        ledger.first_free = ledger.accounts[at].next_free;
    else if ((at = ledger.len++) == ledger.capacity) {
        Account *larger = realloc(ledger.accounts, (2 * at + 64) * sizeof *larger);
        if (!allocated(larger))
            return ledger.len--, NULL;
        ledger.accounts = larger, ledger.capacity = 2 * at + 64;
    }
    ledger.accounts[at] = (Account){.object = object, .number = number};
    return &ledger.accounts[at];
}

bool open_ledger(void) {
    if (!is_followed())
        return false;
    if (state != UNASKED || !is_in_watched_frame())
        return state == OPEN;
    state = REFUSED;
    PyObject *terms = ask_keeper("terms", NULL, NULL), *site;
    if (!terms || terms == Py_None ||
        !PyArg_ParseTuple(terms, "ppnO", &ledger.is_threaded, &ledger.is_in_callback, &ledger.passes_left, &site) ||
        !new_account(NULL, 0))
        return drop(terms, false);
    ledger.site = ledger.first_site = Py_NewRef(site), ledger.opening++, state = OPEN;
    return drop(terms, true);
}

bool is_in_callback(void) { return ledger.is_in_callback; }

bool pass_site(PyObject *text) {
    if (!ledger.is_threaded)
        return true;
    u64 *known = value_of(&sites, text);
    if (known && !*known && allocated((*known = (uintptr_t)calloc(1, sizeof(Site)))))
        ((Site *)(uintptr_t)*known)->text = Py_NewRef(text);
    Site *site = known ? (Site *)(uintptr_t)*known : NULL;
    if (site && site->opening != ledger.opening) {
        *site = (Site){text, ask_count("passes_at", text, NULL), 0, ledger.opening};
        if (PyErr_Occurred() || !push_object(&ledger.passed, (PyObject *)site))
            return false;
    }
    if (!site || site->left <= 0 || ledger.passes_left <= 0)
        return false;
    site->left--, site->passed++, ledger.passes_left--, ledger.site = text;
    return true;
}

bool pass_new_site(PyObject *text) {
    PyObject *last = ledger.site;
    bool is_same = text == last || (ledger.is_threaded && last != Py_None &&
                                    PyObject_Hash(text) == PyObject_Hash(last) && !PyUnicode_Compare(text, last));
    return is_same || pass_site(text);
}

bool pass_round(PyObject *frame, PyObject *line) {
    if (!ledger.loop.frame) {
        ledger.loop.frame = frame, ledger.loop.line = PyLong_AsLong(line);
        ledger.loop.left = ask_count("rounds_at", frame, line);
    }
    if (ledger.loop.frame != frame || ledger.loop.line != PyLong_AsLong(line) || ledger.loop.left <= 0)
        return false;
    ledger.loop.left--, ledger.loop.rounds++;
    return true;
}

static Access *slot_for(Access *slots, u32 capacity, const Access *access) {
    u64 mixed = ((u64)access->key.number * 31 + (uintptr_t)access->site) * 0x9e3779b97f4a7c15u;
    for (u32 at = (u32)(mixed >> 40);; at++) {
        Access *slot = &slots[at & (capacity - 1)];
        if (!slot->site || (slot->site == access->site && slot->key.kind == access->key.kind &&
                            slot->key.number == access->key.number))
            return slot;
    }
}

static bool enter(Account *account, Key key, u32 mode) {
    if (2 * account->count >= account->capacity) {
        u32 capacity = account->capacity ? 4 * account->capacity : 8;
        Access *larger = calloc(capacity, sizeof *larger);
        if (!allocated(larger))
            return false;
        for (u32 i = 0; i < account->capacity; i++)
            if (account->slots[i].site)
                *slot_for(larger, capacity, &account->slots[i]) = account->slots[i];
        free(account->slots);
        account->slots = larger, account->capacity = capacity;
    }
    Access access = {ledger.site, key, 0, account->count}, *slot = slot_for(account->slots, account->capacity, &access);
    if (!slot->site)
        *slot = access, account->count++;
    slot->mode |= mode;
    return true;
}

/* A tag keeps the position of its account after a settlement, so that is checked against the account. */
static Account *account_in(const Tag *tag) {
    u32 at = tag->flags >> ACCOUNT_SHIFT;
    return at && at < ledger.len && ledger.accounts[at].object ? &ledger.accounts[at] : NULL;
}

bool enter_access(PyObject *object, Key key, u32 mode, bool is_in_dict) {
    Tag *tag = tag_of(object);
    if (!tag)
        return false;
    Account *account = account_in(tag);
    bool is_escaped = tag->flags & ESCAPED;
    if (!account || account->object != object) {
        bool may_be_dropped = !tag->number && !is_escaped && tag_in_heap(object);
        u32 number = may_be_dropped ? 0 : number_of(object);
        if ((!may_be_dropped && !number) || !(account = new_account(object, number)) || !(tag = tag_of(object)))
            return false;
        tag->flags = (tag->flags & ((1u << ACCOUNT_SHIFT) - 1)) | (u32)(account - ledger.accounts) << ACCOUNT_SHIFT;
    }
    account->has_dict |= is_in_dict;
    return enter(account, key, mode);
}

void close_account(const Tag *tag) {
    Account *account = account_in(tag);
    if (!account || tag_in_heap(account->object) != tag)
        return;
    account->object = NULL;
    if (!(account->number = tag->number)) {
        free(account->slots);
        *account = (Account){.next_free = ledger.first_free};
        ledger.first_free = (u32)(account - ledger.accounts);
    }
}

/* Append an account's accesses in the order in which they were first made, which no address has a part in. */
static bool list_accesses(PyObject *all, Account *account) {
    PyObject *object = account->object;
    if (!account->number && (!object || !Py_REFCNT(object))) /* it is dead, or is being freed */
        return true;
    if (!account->number && !((!account->has_dict || dict_of(object)) && (account->number = number_of(object))))
        return false;
    PyObject *own = PyList_New(account->count);
    for (u32 i = 0; own && i < account->capacity; i++) {
        Access *each = &account->slots[i];
        if (!each->site)
            continue;
        PyObject *key = each->key.kind == A_KEY       ? PyLong_FromSsize_t(each->key.number)
                        : each->key.kind == KEY_ORDER ? PyUnicode_InternFromString("order")
                                                      : Py_NewRef(Py_None);
        PyObject *access = Py_BuildValue("O(IN)I", each->site, account->number, key, each->mode);
        if (!access || PyList_SetItem(own, each->serial, access))
            Py_CLEAR(own);
    }
    return drop(own, own && !PyList_SetSlice(all, PY_SSIZE_T_MAX, PY_SSIZE_T_MAX, own));
}

static bool hand_over(void) {
    PyObject *accesses = PyList_New(0), *passes = PyList_New(0);
    for (u32 i = 0; i < ledger.len; i++) {
        if (accesses && ledger.accounts[i].count && !list_accesses(accesses, &ledger.accounts[i]))
            Py_CLEAR(accesses);
        free(ledger.accounts[i].slots);
        ledger.accounts[i] = (Account){0};
    }
    for (size_t i = 0; i < ledger.passed.len; i++) {
        Site *site = (Site *)ledger.passed.at[i];
        passes = appended(passes, Py_BuildValue("On", site->text, site->passed));
    }
    PyObject *account = Py_BuildValue("NNO(Nln)", accesses, passes, ledger.site, PyLong_FromVoidPtr(ledger.loop.frame),
                                      ledger.loop.line, ledger.loop.rounds);
    ledger.len = ledger.first_free = 0, ledger.passed.len = 0, ledger.loop.frame = NULL, ledger.loop.rounds = 0;
    Py_CLEAR(ledger.first_site);
    PyObject *answer = account ? ask_keeper("settle", account, NULL) : NULL;
    return drop(account, drop(answer, answer));
}

bool settle_ledger(void) {
    bool is_open = state == OPEN;
    state = UNASKED;
    return !is_open || hand_over();
}
