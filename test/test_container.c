/* The packed file as a container. */
#include "base/bytes.h"
#include "check.h"
#include "forge.h"
#include "format/checkpoint.h"
#include "format/checksum.h"
#include "format/packed.h"

#include <stdio.h>
#include <stdlib.h>

#define STORED "test/fuzz/seeds/packed/version-2.loopcd"

static const loopcd_allocator system_allocator = {NULL, NULL, NULL};
static char error[LOOPCD_ERROR_MAX];
static uint8_t counting[100];

static const loopcd_packed_file config = {"config.json", {(const uint8_t *)"{\"a\": 1}", 8}};
static const loopcd_tensor tensors[] = {
    {"odd", LOOPCD_U8, "U8", 1, {5}, {counting, 5}},
    {"matrix", LOOPCD_F32, "F32", 2, {2, 8}, {counting, 64}},
    {"half", LOOPCD_BF16, "BF16", 2, {5, 10}, {counting, 100}},
};

/* The values are those of the reference implementation. */
static void the_checksum_is_xxh64(void) {
    CHECK(loopcd_checksum((loopcd_bytes){counting, 0}) == 0xEF46DB3751D8E999U);
    CHECK(loopcd_checksum((loopcd_bytes){counting, 1}) == 0xE934A84ADB052768U);
    CHECK(loopcd_checksum((loopcd_bytes){counting, 4}) == 0xFFCED8604453CC1EU);
    CHECK(loopcd_checksum((loopcd_bytes){counting, 31}) == 0xC346D2B59B4D8EE1U);
    CHECK(loopcd_checksum((loopcd_bytes){counting, 32}) == 0xCBF59C5116FF32B4U);
    CHECK(loopcd_checksum((loopcd_bytes){counting, 100}) == 0x6AC1E58032166597U);
}

static int32_t pack(const loopcd_allocator *allocator, loopcd_progress_fn *progress, void *user) {
    loopcd_team alone = {.n_workers = 1};
    const loopcd_packing plan = {&config, tensors,  1,   LOOPCD_COUNT(tensors),
                                 &alone,  progress, user};
    return loopcd_packed_write(forge_path("packed"), &plan, allocator, error);
}

static int32_t read_all(loopcd_checkpoint *checkpoint) {
    loopcd_bytes file;
    LOOPCD_TRY(loopcd_checkpoint_file(checkpoint, config.name, &file, error));
    CHECK(loopcd_checkpoint_is_packed(checkpoint) && loopcd_spells(file, "{\"a\": 1}"));
    LOOPCD_TRY(loopcd_checkpoint_file(checkpoint, "tokenizer.json", &file, error));
    CHECK(!file.data);
    LOOPCD_TRY(loopcd_checkpoint_index(checkpoint, error));
    for (size_t i = 0; i < LOOPCD_COUNT(tensors); i++) {
        const loopcd_tensor *const found = loopcd_checkpoint_tensor(checkpoint, tensors[i].name);
        LOOPCD_TRY(loopcd_checkpoint_verify(checkpoint, found, error));
        CHECK(found->type == tensors[i].type && found->rank == tensors[i].rank &&
              memcmp(found->shape, tensors[i].shape, sizeof found->shape) == 0);
        CHECK(memcmp(found->bytes.data, counting, tensors[i].bytes.size) == 0);
    }
    return LOOPCD_OK;
}

static int32_t read_memory(const uint8_t *data, size_t size) {
    loopcd_checkpoint *checkpoint;
    LOOPCD_TRY(loopcd_checkpoint_open_memory(NULL, (const void *[]){data}, &size, 1,
                                             &system_allocator, &checkpoint, error));
    const int32_t status = read_all(checkpoint);
    loopcd_checkpoint_free(checkpoint);
    return status;
}

static int32_t round_trip(const loopcd_allocator *allocator) {
    LOOPCD_TRY(pack(allocator, NULL, NULL));
    loopcd_checkpoint *checkpoint;
    LOOPCD_TRY(loopcd_checkpoint_open(forge_path("packed"), allocator, &checkpoint, error));
    const int32_t status = read_all(checkpoint);
    for (size_t i = 0; i < LOOPCD_COUNT(tensors); i++)
        CHECK((uintptr_t)loopcd_checkpoint_tensor(checkpoint, tensors[i].name)->bytes.data % 64 ==
              0);
    loopcd_checkpoint_free(checkpoint);
    return status;
}

static void tensors_come_back_aligned(void) {
    CHECK(forge_survives_failing_allocations(round_trip));
}

static void the_same_input_gives_the_stored_file(void) {
    REQUIRE(pack(&system_allocator, NULL, NULL) == LOOPCD_OK);
    const forged made = forge_read(forge_path("packed")), stored = forge_read(STORED);
    CHECK(made.size == stored.size && memcmp(made.data, stored.data, made.size) == 0);
    free(made.data);
    free(stored.data);
}

static void it_opens_at_any_alignment(void) {
    const forged stored = forge_read(STORED);
    forged shifted = forge_copy("", 1);
    forge_append(&shifted, stored.data, stored.size);
    CHECK(read_memory(shifted.data + 1, stored.size) == LOOPCD_OK);
    free(shifted.data);
    free(stored.data);
}

static void every_flipped_bit_and_truncation_is_refused(void) {
    const forged file = forge_read(STORED);
    CHECK(read_memory(file.data, file.size) == LOOPCD_OK);
    for (size_t bit = 0; bit < 8 * file.size; bit++) {
        file.data[bit / 8] ^= 1 << bit % 8;
        const int32_t status = read_memory(file.data, file.size);
        CHECKF(status == LOOPCD_CORRUPT || status == LOOPCD_UNSUPPORTED, "bit %zu", bit);
        file.data[bit / 8] ^= 1 << bit % 8;
    }
    for (size_t size = 0; size < file.size; size++)
        CHECK_REFUSED(read_memory(file.data, size), LOOPCD_CORRUPT, error, "incomplete");
    free(file.data);
}

static void damage_and_a_newer_version_are_named(void) {
    const forged file = forge_read(STORED);
    REQUIRE(file.data);
    file.data[file.size - 150] ^= 1;
    CHECK_REFUSED(read_memory(file.data, file.size), LOOPCD_CORRUPT, error,
                  "damaged: half does not match its checksum");
    strstr((char *)file.data + 8, "\"2\"")[1] = '3';
    CHECK_REFUSED(read_memory(file.data, file.size), LOOPCD_UNSUPPORTED, error,
                  "newer loopcd: found format version 3, expected 2");
    free(file.data);
}

static int32_t cancel_at_the_end(void *user, double fraction) {
    double *const last = user;
    CHECK(fraction > *last && fraction <= 1);
    *last = fraction;
    return fraction == 1;
}

static void a_cancelled_write_leaves_nothing(void) {
    remove(forge_path("packed"));
    double last = 0;
    CHECK(pack(&system_allocator, cancel_at_the_end, &last) == LOOPCD_CANCELLED);
    CHECK(remove(forge_path("packed")) != 0 && remove(forge_path("packed.0.part")) != 0);
}

int main(void) {
    for (size_t i = 0; i < sizeof counting; i++)
        counting[i] = (uint8_t)i;
    RUN(the_checksum_is_xxh64);
    RUN(tensors_come_back_aligned);
    RUN(the_same_input_gives_the_stored_file);
    RUN(it_opens_at_any_alignment);
    RUN(every_flipped_bit_and_truncation_is_refused);
    RUN(damage_and_a_newer_version_are_named);
    RUN(a_cancelled_write_leaves_nothing);
    return check_finish();
}
