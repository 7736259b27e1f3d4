/* Methods that give the machine its constants, its code and its steps. */
#include "oracle.h"

#include "../translated.h"

#define AS_TEXT(name) #name,
#define AS_OPERATION_TEXT(name, fields) #name,
#define AS_FIELDS(name, fields) fields,
#define COUNT(array) (sizeof(array) / sizeof *(array))

static bool add_names(PyObject *module, const char *title, const char *const *names, size_t count, size_t step) {
    PyObject *list = PyList_New(0);
    for (size_t i = 0; i < count; i++)
        list = appended(list, PyUnicode_FromString(*(const char *const *)((const char *)names + i * step)));
    return drop(list, list && PyModule_AddObjectRef(module, title, list) == 0);
}

#define ADD_NAMES(title, ...) \
    add_names(module, title, (const char *[]){__VA_ARGS__}, COUNT(((const char *[]){__VA_ARGS__})), sizeof(char *))

bool add_machine_names(PyObject *module) {
    return ADD_NAMES("TYPES", TYPES(AS_TEXT) "INT", "BOOL", "NONE") && ADD_NAMES("OPERATORS", OPERATORS(AS_TEXT)) &&
           ADD_NAMES("OPERATIONS", OPERATIONS(AS_OPERATION_TEXT)) && ADD_NAMES("QUESTIONS", QUESTIONS(AS_TEXT)) &&
           ADD_NAMES("LOOKUPS", LOOKUPS(AS_TEXT)) && ADD_NAMES("ENDINGS", ENDINGS(AS_TEXT)) &&
           add_names(module, "BUILTINS", &builtins[0].name, builtin_count, sizeof *builtins);
}

static bool has_machine(Core *c) { return check(c->machine, PyExc_RuntimeError, "no oracle is attached"); }

METHOD(attach, REENTRANT) {
    PyObject *oracle;
    int records, every_order;
    REQUIRE(PARSE("Opp", &oracle, &records, &every_order) &&
            check(!self->oracle, PyExc_RuntimeError, "an oracle is attached") && (self->handles = PyList_New(0)));
    self->oracle = Py_NewRef(oracle);
    c->records = records;
    REQUIRE(allocated((c->machine = machine_new(&c->layout, &c->forest, python_oracle(self)))));
    c->machine->every_order = every_order;
    return none_if(true);
}

/* Constants */

static bool read_reference(Core *c, PyObject *item, void *values) {
    long long reference = PyLong_AsLongLong(item);
    Value value;
    return !PyErr_Occurred() && read_value(c, reference, &value) &&
           allocated(PUSH(&c->budget, *(Words *)values, value));
}

static bool read_object(Core *c, long long reference, Type type, Object **object) {
    Value value;
    return read_value(c, reference, &value) &&
           valid(value && type_of(value) == type, "the constant has another type") && (*object = object_of(value));
}

static void *kept_copy(Core *c, const void *from, size_t bytes) {
    void *copy = permanent_bytes(c->machine, bytes);
    return allocated(copy) ? bytes ? memcpy(copy, from, bytes) : copy : NULL;
}

static bool keep_handle(Self *self, PyObject *object, void **handle) {
    *handle = object == Py_None ? NULL : object;
    return object == Py_None || PyList_Append(self->handles, object) == 0;
}

static PyObject *add_constant(Core *c, const Object *draft) {
    Machine *m = c->machine;
    Object *o = kept_copy(c, draft, sizeof *draft);
    REQUIRE(o);
    if (o->type == T_ATOM)
        o->extra = !o->extra ? (Value)o : type_of(o->extra) == T_ATOM ? object_of(o->extra)->extra : o->extra;
    REQUIRE(allocated(finish_permanent(m, o) && PUSH(&c->budget, m->constants, o)));
    return PyLong_FromSize_t(2 * (m->constants.len - 1));
}

static bool has_valid_items(const Object *o, const Words *items) {
    bool ok = o->type == T_RANGE ? items->len == 3 : items->len % stride(o) == 0;
    for (size_t i = 0; i < items->len; i++)
        ok &= items->at[i] && (!(o->flags & FROZEN) || is_frozen(items->at[i]));
    return valid(ok && (o->type != T_NATIVE || o->mode < builtin_count) && (o->type != T_INSTANCE || o->cls) &&
                     (o->type != T_METHOD || items->len == 2) && (o->type != T_LENT || items->len == 1) &&
                     (o->type != T_FUNCTION || items->len) && !(o->flags & VIEW && items->len),
                 "the constant is malformed");
}

METHOD(constant, REENTRANT) {
    int type, flags, mode;
    long long cls, extra;
    unsigned length;
    PyObject *handle, *given;
    Object o = {0}, *code = NULL, *refusal;
    Words items = {0};
    bool ok = PARSE("iiiLLOOI", &type, &flags, &mode, &cls, &extra, &handle, &given, &length) && has_machine(c) &&
              below(type, T_CELL, "type") && below(flags, VISITED, "flag") && below(mode, 256, "mode") &&
              (!cls || read_object(c, cls, T_CLASS, &o.cls)) && read_value(c, extra, &o.extra) &&
              (type != T_FUNCTION || read_object(c, extra, T_CODE, &code)) &&
              read_each(c, given, read_reference, &items);
    ok = ok && (type != T_OPAQUE || read_object(c, extra, T_REFUSAL, &refusal));
    o.type = (u8)type, o.flags = (uint16_t)flags, o.mode = (u8)mode;
    o.len = o.type == T_RANGE ? length : (u32)items.len / stride(&o);
    if (code)
        o.code = code->code;
    ok = ok && has_valid_items(&o, &items) && keep_handle(self, handle, &o.handle) &&
         (o.items = kept_copy(c, items.at, items.len * sizeof(Value)));
    RELEASE(&c->budget, items);
    return ok ? add_constant(c, &o) : NULL;
}

METHOD(set_class, REENTRANT) {
    int type;
    long long cls;
    return none_if(PARSE("iL", &type, &cls) && has_machine(c) && below(type, TYPE_COUNT, "type") &&
                   read_object(c, cls, T_CLASS, &c->machine->classes[type]));
}

/* Code */

enum { INSTRUCTION_NUMBERS = 7 };

static bool read_instruction(const Code *code, const u32 *numbers, size_t count, size_t operands, Instruction *to) {
    static const char *const shapes[] = {OPERATIONS(AS_FIELDS)};
    if (!below(numbers[0], OPERATION_COUNT, "operation"))
        return false;
    bool ok = numbers[0] != OP_CALL || (numbers[3] && numbers[3] <= MAX_ARGUMENTS);
    const u32 *field = numbers + 1;
    for (const char *kind = shapes[numbers[0]]; *kind; kind++, field++)
        ok &= *kind == 'j'   ? *field < count
              : *kind == 'o' ? (size_t)*field + field[-1] <= operands
                             : *field < (*kind == 'r' || *kind == 'w' ? code->registers : UINT16_MAX);
    *to = (Instruction){(u8)numbers[0],       0,          (uint16_t)numbers[1], (uint16_t)numbers[2],
                        (uint16_t)numbers[3], numbers[4], numbers[5],           NULL};
    if (to->op == OP_JUMP)
        to->notes = TAKEN;
    return valid(ok, "an instruction is malformed");
}

static bool read_code(Core *c, Code *code, const Numbers *numbers, const Numbers *operands, const Words *initial) {
    size_t count = numbers->len / INSTRUCTION_NUMBERS;
    uint16_t *registers = permanent_bytes(c->machine, operands->len * sizeof *registers);
    code->instructions = permanent_bytes(c->machine, count * sizeof(Instruction));
    u32 *handlers = permanent_bytes(c->machine, count * sizeof *handlers);
    code->operands = registers;
    code->handlers = handlers;
    code->registers = (u32)initial->len;
    bool ok = allocated(registers && handlers && code->instructions) &&
              below((long long)initial->len, UINT16_MAX, "register") &&
              (code->initial = kept_copy(c, initial->at, initial->len * sizeof(Value)));
    for (size_t i = 0; ok && i < operands->len; i++)
        ok = below(registers[i] = (uint16_t)operands->at[i], code->registers, "register");
    for (size_t i = 0; ok && i < count; i++) {
        const u32 *instruction = numbers->at + i * INSTRUCTION_NUMBERS;
        ok = read_instruction(code, instruction, count, operands->len, &code->instructions[i]) &&
             below(handlers[i] = instruction[INSTRUCTION_NUMBERS - 1], count, "handler");
    }
    return ok && valid(count && code->instructions[count - 1].op == OP_RETURN, "code ends by returning") &&
           valid(code->positional <= code->names->len && code->names->len + 2 <= code->registers, "too few registers");
}

METHOD(code, REENTRANT) {
    PyObject *instructions, *given, *constants, *file;
    long long names;
    Code code = {0};
    Numbers numbers = {0}, operands = {0};
    Words initial = {0};
    Object o = {.type = T_CODE, .flags = FROZEN}, *named;
    bool ok = PARSE("OOOLIIIO", &instructions, &given, &constants, &names, &code.positional, &code.positional_only,
                    &code.flags, &file) &&
              has_machine(c) && read_object(c, names, T_TUPLE, &named) && (code.names = named) &&
              read_each(c, instructions, read_number, &numbers) && read_each(c, given, read_number, &operands) &&
              read_each(c, constants, read_reference, &initial) && keep_handle(self, file, &code.file) &&
              read_code(c, &code, &numbers, &operands, &initial) && (o.code = kept_copy(c, &code, sizeof code));
    RELEASE(&c->budget, numbers);
    RELEASE(&c->budget, operands);
    RELEASE(&c->budget, initial);
    return ok ? add_constant(c, &o) : NULL;
}

/* The state and the steps */

METHOD(add_attribute, REENTRANT) {
    long long header, mark, reference;
    int splits, ordered;
    Value agent;
    REQUIRE(PARSE("LppLL", &header, &splits, &ordered, &mark, &reference) && has_machine(c) && is_slot(c, header) &&
            below(mark, NETWORK_MARK + 1, "mark") && read_value(c, reference, &agent));
    u32 number = machine_add_attribute(c->machine, (u32)header, splits, ordered, (u8)mark, agent);
    return allocated(number != NONE) ? optional(number) : NULL;
}

METHOD(add_item, REENTRANT) {
    long long attribute, slot, reference;
    Value key;
    return none_if(PARSE("LLL", &attribute, &slot, &reference) && has_machine(c) &&
                   below(attribute, c->machine->attributes.len, "attribute") && is_slot(c, slot) &&
                   read_value(c, reference, &key) && valid(key, "a key is a value") &&
                   allocated(machine_add_item(c->machine, (u32)attribute, (u32)slot, key)));
}

METHOD(translate, REENTRANT) {
    long long step, routine, function, arguments;
    Object *callee, *given;
    REQUIRE(PARSE("LLLL", &step, &routine, &function, &arguments) && has_machine(c) && is_step(c, step) &&
            below(routine, INT32_MAX, "routine") && read_object(c, function, T_FUNCTION, &callee) &&
            read_object(c, arguments, T_TUPLE, &given) && below(given->len, MAX_ARGUMENTS, "argument"));
    return none_if(allocated(machine_translate(c->machine, (u32)step, (Entry){(u32)routine, (Value)callee, given})));
}

METHOD(spending, REENTRANT) {
    unsigned routine;
    Spending total = {0};
    REQUIRE(PARSE("I", &routine));
    for (size_t i = 0; c->machine && i <= c->threads; i++) {
        const Vm *vm = i == c->threads ? c->machine->main : c->workers[i] ? c->workers[i]->vm : NULL;
        if (vm && routine < vm->spending.cap) {
            total.runs += vm->spending.at[routine].runs;
            total.paths += vm->spending.at[routine].paths;
            total.seconds += vm->spending.at[routine].seconds;
            total.read = vm->spending.at[routine].read; /* only the last records */
        }
    }
    return Py_BuildValue("KKdN", (unsigned long long)total.runs, (unsigned long long)total.paths, total.seconds,
                         new_bytes(total.read.at, total.read.cap));
}

/* Initial states */

static PyObject *numbers_as_bytes(const Numbers *numbers) { return new_bytes(numbers->at, numbers->len * sizeof(u32)); }

static PyObject *branch_vectors(Core *c, const Vm *vm) {
    size_t size = 4 * c->layout.slots.len;
    PyObject *vectors = new_bytes(NULL, vm->branches * size);
    const u32 *code = vm->code.at;
    for (u32 b = 0; vectors && b < vm->branches; b++, code = next_branch(code)) {
        char *vector = memcpy((char *)inside(vectors) + b * size, c->now.values.at, size);
        for (const u32 *write = code + 1; write < next_branch(code); write += 2)
            memcpy(vector + 4 * (size_t)write[0], write + 1, 4);
    }
    return vectors;
}

static PyObject *enumerated(Core *c, Value function, int variant, Enumeration *found) {
    Vm *vm = c->machine->main;
    Exit exit = enumerate(vm, function, c->now.words.at, c->layout.width, variant, found);
    u64 effect = exit == FINISHED ? effect_of(vm, vm->code.at, vm->branches) : 0;
    REQUIRE(succeeded(exit == FAILED ? vm->status : core_update(c)));
    if (exit == BAILED)
        return Py_BuildValue("NO", exported_reason(&vm->reason), Py_None);
    return Py_BuildValue("O(nNNNNNKII)", Py_None, (Py_ssize_t)vm->branches, branch_vectors(c, vm),
                         numbers_as_bytes(&found->scripts), numbers_as_bytes(&found->novel),
                         numbers_as_bytes(&found->dropped),
                         found->exhausted ? Py_NewRef(Py_None) : numbers_as_bytes(&found->script),
                         (unsigned long long)effect, vm->sensitive ? vm->widest : 0, vm->arranged);
}

METHOD(enumerate, EXCLUSIVE) {
    long long function;
    int variant;
    PyObject *base, *script, *result = NULL;
    Object *callee;
    Enumeration found = {0};
    if (PARSE("LSOIi", &function, &base, &script, &found.most, &variant) && has_machine(c) &&
        read_object(c, function, T_FUNCTION, &callee) && read_vector(c, base, &c->now) &&
        below(variant + 8, 1 << 16, "variant") && read_each(c, script, read_number, &found.script))
        result = enumerated(c, (Value)callee, variant, &found);
    RELEASE(&c->budget, found.script);
    RELEASE(&c->budget, found.scripts);
    RELEASE(&c->budget, found.novel);
    RELEASE(&c->budget, found.dropped);
    return result;
}
