#include "format/pickle.h"

#include "base/bytes.h"
#include "base/error.h"

/* The opcodes, under the names of Python's pickletools. */
enum {
    PICKLE_MARK = '(',
    PICKLE_EMPTY_TUPLE = ')',
    PICKLE_STOP = '.',
    PICKLE_BININT = 'J',
    PICKLE_BININT1 = 'K',
    PICKLE_BININT2 = 'M',
    PICKLE_NONE = 'N',
    PICKLE_BINPERSID = 'Q',
    PICKLE_REDUCE = 'R',
    PICKLE_BINUNICODE = 'X',
    PICKLE_BUILD = 'b',
    PICKLE_GLOBAL = 'c',
    PICKLE_BINGET = 'h',
    PICKLE_LONG_BINGET = 'j',
    PICKLE_BINPUT = 'q',
    PICKLE_LONG_BINPUT = 'r',
    PICKLE_SETITEM = 's',
    PICKLE_TUPLE = 't',
    PICKLE_SETITEMS = 'u',
    PICKLE_EMPTY_DICT = '}',
    PICKLE_PROTO = 0x80,
    PICKLE_TUPLE1 = 0x85,
    PICKLE_TUPLE2 = 0x86,
    PICKLE_TUPLE3 = 0x87,
    PICKLE_NEWTRUE = 0x88,
    PICKLE_NEWFALSE = 0x89,
    PICKLE_LONG1 = 0x8A
};

static const struct {
    char module[14], name[20];
    loopcd_pickle_kind kind;
    char dtype[5];
} pickle_globals[] = {
    {"collections", "OrderedDict", LOOPCD_PICKLE_DICT_MAKER, ""},
    {"torch._utils", "_rebuild_tensor_v2", LOOPCD_PICKLE_TENSOR_MAKER, ""},
    {"torch", "FloatStorage", LOOPCD_PICKLE_STORAGE_TYPE, "F32"},
    {"torch", "HalfStorage", LOOPCD_PICKLE_STORAGE_TYPE, "F16"},
    {"torch", "BFloat16Storage", LOOPCD_PICKLE_STORAGE_TYPE, "BF16"},
    {"torch", "DoubleStorage", LOOPCD_PICKLE_STORAGE_TYPE, "F64"},
    {"torch", "LongStorage", LOOPCD_PICKLE_STORAGE_TYPE, "I64"},
    {"torch", "IntStorage", LOOPCD_PICKLE_STORAGE_TYPE, "I32"},
    {"torch", "ShortStorage", LOOPCD_PICKLE_STORAGE_TYPE, "I16"},
    {"torch", "CharStorage", LOOPCD_PICKLE_STORAGE_TYPE, "I8"},
    {"torch", "ByteStorage", LOOPCD_PICKLE_STORAGE_TYPE, "U8"},
    {"torch", "BoolStorage", LOOPCD_PICKLE_STORAGE_TYPE, "BOOL"},
};

typedef struct {
    loopcd_bytes input;
    size_t at;
    loopcd_pickle_list stack, memo;
    loopcd_pickle_list stores; /* a dictionary, a key and a tensor, for each tensor put in one */
    loopcd_pickle *out;
    const loopcd_allocator *allocator;
    const char *name;
    char *error;
} pickle_machine;

/* A macro for the same reason as LOOPCD_FAIL. */
#define PICKLE_EXPECTED(m, expected)                                                               \
    LOOPCD_FAIL((m)->error, LOOPCD_CORRUPT,                                                        \
                "%s is damaged: expected %s at byte %zu of its pickle", (m)->name, expected,       \
                (m)->at)

static int32_t pickle_append(pickle_machine *m, loopcd_pickle_list *list,
                             loopcd_pickle_value value) {
    if (list->count == LOOPCD_PICKLE_MAX_VALUES)
        return LOOPCD_FAIL(m->error, LOOPCD_UNSUPPORTED,
                           "%s: its pickle is over the limit of %d values", m->name,
                           LOOPCD_PICKLE_MAX_VALUES);
    if (!loopcd_grow(m->allocator, &list->values, loopcd_round_up(list->count + 1, 1024),
                     sizeof value))
        return LOOPCD_NO_MEMORY(m->error, m->name);
    list->values[list->count++] = value;
    return LOOPCD_OK;
}

static int32_t pickle_push(pickle_machine *m, loopcd_pickle_kind kind, int64_t integer) {
    return pickle_append(m, &m->stack, (loopcd_pickle_value){.kind = kind, .integer = integer});
}

static int32_t pickle_push_text(pickle_machine *m, loopcd_pickle_kind kind, loopcd_bytes text) {
    const loopcd_pickle_value value = {
        .kind = kind, .size = (uint32_t)text.size, .text = text.data};
    return pickle_append(m, &m->stack, value);
}

/* The value `depth` below the top of the stack, if it is of this kind; else NULL. */
static loopcd_pickle_value *pickle_peek(const pickle_machine *m, size_t depth,
                                        loopcd_pickle_kind kind) {
    if (depth >= m->stack.count || m->stack.values[m->stack.count - 1 - depth].kind != kind)
        return NULL;
    return &m->stack.values[m->stack.count - 1 - depth];
}

static int32_t pickle_bytes(pickle_machine *m, uint64_t size, loopcd_bytes *out) {
    if (size > m->input.size - m->at)
        return PICKLE_EXPECTED(m, "more");
    *out = (loopcd_bytes){m->input.data + m->at, (size_t)size};
    m->at += out->size;
    return LOOPCD_OK;
}

static int32_t pickle_unsigned(pickle_machine *m, size_t size, uint64_t *out) {
    loopcd_bytes bytes;
    LOOPCD_TRY(pickle_bytes(m, size, &bytes));
    *out = loopcd_little_endian(bytes.data, size);
    return LOOPCD_OK;
}

static int32_t pickle_line(pickle_machine *m, loopcd_bytes *out) {
    const uint8_t *const start = m->input.data + m->at;
    const uint8_t *const end = memchr(start, '\n', m->input.size - m->at);
    if (!end)
        return PICKLE_EXPECTED(m, "a line");
    *out = (loopcd_bytes){start, (size_t)(end - start)};
    m->at += out->size + 1;
    return LOOPCD_OK;
}

static int32_t pickle_integer(pickle_machine *m, uint64_t size, bool is_signed) {
    uint64_t value;
    if (size > sizeof value)
        return PICKLE_EXPECTED(m, "an integer of at most 64 bits");
    LOOPCD_TRY(pickle_unsigned(m, (size_t)size, &value));
    const uint64_t sign = is_signed && size > 0 ? (uint64_t)1 << (8 * size - 1) : 0;
    return pickle_push(m, LOOPCD_PICKLE_INTEGER, (int64_t)((value ^ sign) - sign));
}

static int32_t pickle_global(pickle_machine *m) {
    loopcd_bytes module, name;
    LOOPCD_TRY(pickle_line(m, &module));
    LOOPCD_TRY(pickle_line(m, &name));
    for (size_t i = 0; i < LOOPCD_COUNT(pickle_globals); i++)
        if (loopcd_spells(module, pickle_globals[i].module) &&
            loopcd_spells(name, pickle_globals[i].name))
            return pickle_push_text(m, pickle_globals[i].kind,
                                    loopcd_bytes_of(pickle_globals[i].dtype));
    return LOOPCD_FAIL(m->error, LOOPCD_UNSUPPORTED,
                       "%s: its pickle refers to %.*s.%.*s, expected only a dictionary of tensors",
                       m->name, (int)loopcd_min(module.size, 80), (const char *)module.data,
                       (int)loopcd_min(name.size, 80), (const char *)name.data);
}

/* Takes the topmost mark out of the stack, and counts the values that were above it. */
static int32_t pickle_unmark(pickle_machine *m, size_t *count) {
    for (*count = 0; *count < m->stack.count; ++*count) {
        loopcd_pickle_value *const mark = pickle_peek(m, *count, LOOPCD_PICKLE_MARK);
        if (mark) {
            memmove(mark, mark + 1, *count * sizeof *mark);
            m->stack.count--;
            return LOOPCD_OK;
        }
    }
    return PICKLE_EXPECTED(m, "a mark");
}

static int32_t pickle_tuple(pickle_machine *m, size_t count) {
    if (count > m->stack.count)
        return PICKLE_EXPECTED(m, "the items of a tuple");
    const loopcd_pickle_value tuple = {
        .kind = LOOPCD_PICKLE_TUPLE, .size = (uint32_t)count, .first = m->out->pool.count};
    m->stack.count -= count;
    for (size_t i = 0; i < count; i++)
        LOOPCD_TRY(pickle_append(m, &m->out->pool, m->stack.values[m->stack.count + i]));
    return pickle_append(m, &m->stack, tuple);
}

static int32_t pickle_set_items(pickle_machine *m, size_t count) {
    const loopcd_pickle_value *const dict = pickle_peek(m, count, LOOPCD_PICKLE_DICT);
    if (!dict || count % 2 != 0)
        return PICKLE_EXPECTED(m, "a dictionary with keys and values");
    for (size_t i = 1; i < count; i += 2) {
        if (dict[i].kind == LOOPCD_PICKLE_STRING && dict[i + 1].kind == LOOPCD_PICKLE_TENSOR) {
            LOOPCD_TRY(pickle_append(m, &m->stores, *dict));
            LOOPCD_TRY(pickle_append(m, &m->stores, dict[i]));
            LOOPCD_TRY(pickle_append(m, &m->stores, dict[i + 1]));
        }
    }
    m->stack.count -= count;
    return LOOPCD_OK;
}

static int32_t pickle_push_dict(pickle_machine *m) {
    return pickle_push(m, LOOPCD_PICKLE_DICT, (int64_t)m->at);
}

static int32_t pickle_reduce(pickle_machine *m) {
    const loopcd_pickle_value *const arguments = pickle_peek(m, 0, LOOPCD_PICKLE_TUPLE);
    if (arguments && arguments->size == 0 && pickle_peek(m, 1, LOOPCD_PICKLE_DICT_MAKER)) {
        m->stack.count -= 2;
        return pickle_push_dict(m);
    }
    loopcd_pickle_value *const maker = pickle_peek(m, 1, LOOPCD_PICKLE_TENSOR_MAKER);
    if (!arguments || !maker)
        return PICKLE_EXPECTED(m, "the making of a tensor or of an empty dictionary");
    *maker = *arguments;
    maker->kind = LOOPCD_PICKLE_TENSOR;
    m->stack.count--;
    return LOOPCD_OK;
}

static int32_t pickle_storage(pickle_machine *m) {
    loopcd_pickle_value *const id = pickle_peek(m, 0, LOOPCD_PICKLE_TUPLE);
    if (!id)
        return PICKLE_EXPECTED(m, "the id of a storage");
    id->kind = LOOPCD_PICKLE_STORAGE;
    return LOOPCD_OK;
}

/* Drops the attributes of an OrderedDict, which hold only the versions of modules. */
static int32_t pickle_build(pickle_machine *m) {
    if (!pickle_peek(m, 0, LOOPCD_PICKLE_DICT) || !pickle_peek(m, 1, LOOPCD_PICKLE_DICT))
        return PICKLE_EXPECTED(m, "the attributes of a dictionary");
    m->stack.count--;
    return LOOPCD_OK;
}

/* Python numbers the memo in order, which lets it be a list. */
static int32_t pickle_put(pickle_machine *m, size_t size) {
    uint64_t index;
    LOOPCD_TRY(pickle_unsigned(m, size, &index));
    if (index != m->memo.count || m->stack.count == 0)
        return PICKLE_EXPECTED(m, "the next value of the memo");
    return pickle_append(m, &m->memo, m->stack.values[m->stack.count - 1]);
}

static int32_t pickle_get(pickle_machine *m, size_t size) {
    uint64_t index;
    LOOPCD_TRY(pickle_unsigned(m, size, &index));
    if (index >= m->memo.count)
        return PICKLE_EXPECTED(m, "a value that is in the memo");
    return pickle_append(m, &m->stack, m->memo.values[index]);
}

static int32_t pickle_step(pickle_machine *m, int opcode) {
    uint64_t number;
    size_t count;
    loopcd_bytes text;
    switch (opcode) {
    case PICKLE_PROTO:
        LOOPCD_TRY(pickle_unsigned(m, 1, &number));
        if (number == 2 || number == 3)
            return LOOPCD_OK;
        return LOOPCD_FAIL(m->error, LOOPCD_UNSUPPORTED,
                           "%s: found pickle protocol %d, expected torch.save's default, 2",
                           m->name, (int)number);
    case PICKLE_NONE:
    case PICKLE_NEWTRUE:
    case PICKLE_NEWFALSE:
        return pickle_push(m, LOOPCD_PICKLE_CONSTANT, 0);
    case PICKLE_BININT1:
        return pickle_integer(m, 1, false);
    case PICKLE_BININT2:
        return pickle_integer(m, 2, false);
    case PICKLE_BININT:
        return pickle_integer(m, 4, true);
    case PICKLE_LONG1:
        LOOPCD_TRY(pickle_unsigned(m, 1, &number));
        return pickle_integer(m, number, true);
    case PICKLE_BINUNICODE:
        LOOPCD_TRY(pickle_unsigned(m, 4, &number));
        LOOPCD_TRY(pickle_bytes(m, number, &text));
        return pickle_push_text(m, LOOPCD_PICKLE_STRING, text);
    case PICKLE_GLOBAL:
        return pickle_global(m);
    case PICKLE_MARK:
        return pickle_push(m, LOOPCD_PICKLE_MARK, 0);
    case PICKLE_EMPTY_TUPLE:
        return pickle_tuple(m, 0);
    case PICKLE_TUPLE1:
    case PICKLE_TUPLE2:
    case PICKLE_TUPLE3:
        return pickle_tuple(m, (size_t)opcode - PICKLE_TUPLE1 + 1);
    case PICKLE_TUPLE:
        LOOPCD_TRY(pickle_unmark(m, &count));
        return pickle_tuple(m, count);
    case PICKLE_EMPTY_DICT:
        return pickle_push_dict(m);
    case PICKLE_SETITEM:
        return pickle_set_items(m, 2);
    case PICKLE_SETITEMS:
        LOOPCD_TRY(pickle_unmark(m, &count));
        return pickle_set_items(m, count);
    case PICKLE_REDUCE:
        return pickle_reduce(m);
    case PICKLE_BINPERSID:
        return pickle_storage(m);
    case PICKLE_BUILD:
        return pickle_build(m);
    case PICKLE_BINPUT:
    case PICKLE_LONG_BINPUT:
        return pickle_put(m, opcode == PICKLE_BINPUT ? 1 : 4);
    case PICKLE_BINGET:
    case PICKLE_LONG_BINGET:
        return pickle_get(m, opcode == PICKLE_BINGET ? 1 : 4);
    default:
        return LOOPCD_FAIL(m->error, LOOPCD_UNSUPPORTED,
                           "%s: found opcode %d at byte %zu of its pickle, expected only a "
                           "dictionary of tensors",
                           m->name, opcode, m->at - 1);
    }
}

static int32_t pickle_run(pickle_machine *m) {
    for (;;) {
        uint64_t opcode;
        LOOPCD_TRY(pickle_unsigned(m, 1, &opcode));
        if (opcode == PICKLE_STOP)
            break;
        LOOPCD_TRY(pickle_step(m, (int)opcode));
    }
    const loopcd_pickle_value *const root = pickle_peek(m, 0, LOOPCD_PICKLE_DICT);
    for (size_t i = 0; root && i < m->stores.count; i += 3) {
        if (m->stores.values[i].integer == root->integer) {
            LOOPCD_TRY(pickle_append(m, &m->out->entries, m->stores.values[i + 1]));
            LOOPCD_TRY(pickle_append(m, &m->out->entries, m->stores.values[i + 2]));
        }
    }
    if (m->out->entries.count == 0)
        return LOOPCD_FAIL(m->error, LOOPCD_UNSUPPORTED,
                           "%s: found no named tensors at its top level, expected a model's "
                           "state_dict",
                           m->name);
    return LOOPCD_OK;
}

int32_t loopcd_pickle_read(loopcd_bytes input, const char *name, const loopcd_allocator *allocator,
                           loopcd_pickle *out, char *error) {
    *out = (loopcd_pickle){{NULL, 0}, {NULL, 0}};
    pickle_machine m = {
        .input = input, .out = out, .allocator = allocator, .name = name, .error = error};
    const int32_t status = pickle_run(&m);
    loopcd_release(allocator, m.stack.values);
    loopcd_release(allocator, m.memo.values);
    loopcd_release(allocator, m.stores.values);
    return status;
}

void loopcd_pickle_free(loopcd_pickle *pickle, const loopcd_allocator *allocator) {
    loopcd_release(allocator, pickle->pool.values);
    loopcd_release(allocator, pickle->entries.values);
}
