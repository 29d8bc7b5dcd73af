/* Measures the machine's limits, and prints them as JSON: the bytes that it reads from memory in a
 * second, and the int8 and float32 multiply-adds that it does in one (0 without the instruction).
 *
 *     limits THREADS */
#include "base/memory.h"
#include "base/parallel.h"
#include "base/system.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TILE_BYTES = 4 * 64 * 16519, TILES = 256, STREAMS = 4, TURNS = 20000, REPEATS = 30 };

typedef struct {
    loopcd_team team;
    loopcd_tile_fn *tile;
    const uint8_t *memory;
    loopcd_counter sink;
} probe;

/* One byte of each cache line, in several streams that lie in different sets of the caches. */
static void read_tile(void *argument, size_t tile, size_t worker) {
    probe *run = argument;
    const uint8_t *bytes = run->memory + tile * TILE_BYTES;
    const size_t stream = TILE_BYTES / STREAMS;
    long sum = (long)worker;
    for (size_t at = 0; at < stream; at += 64)
        for (size_t i = 0; i < STREAMS; i++) {
            __builtin_prefetch(bytes + i * stream + at + 2048);
            sum += bytes[i * stream + at];
        }
    loopcd_counter_add(&run->sink, sum);
}

/* Twelve independent sums, with nothing to load. */
#define TWELVE(text) ".irp n,0,1,2,3,4,5,6,7,8,9,10,11\n" text "\n.endr"
#if defined(__x86_64__)
#define SUMS                                                                                       \
    "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11"
#elif defined(__aarch64__)
#define SUMS "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9", "v10", "v11"
#endif

/* The multiply-adds in one instruction. */
enum { AMX_WIDTH = 16 * 16 * 64 };
static size_t dot_width, float_width;
static bool has_vnni;

static void find_widths(void) {
    static const struct {
        uint32_t feature;
        size_t dot, floats;
    } widening[] = {{LOOPCD_CPU_NEON_DOT, 16, 4},
                    {LOOPCD_CPU_AVX2, 32, 8},
                    {LOOPCD_CPU_AVX_VNNI, 32, 8},
                    {LOOPCD_CPU_AVX512, 64, 16},
                    {LOOPCD_CPU_AMX, AMX_WIDTH, 16}};
    loopcd_ask_for_amx();
    for (size_t i = 0; i < LOOPCD_COUNT(widening); i++)
        if (loopcd_cpu_features() & widening[i].feature) {
            dot_width = widening[i].dot;
            float_width = widening[i].floats;
        }
    has_vnni = loopcd_cpu_features() & LOOPCD_CPU_AVX_VNNI;
}

/* An AMX instruction takes as long as 32 others. */
static size_t dot_turns(void) {
    return dot_width == AMX_WIDTH ? TURNS / 32 : TURNS;
}

static void dot_tile(void *argument, size_t tile, size_t worker) {
    (void)argument, (void)tile, (void)worker;
#if defined(__x86_64__)
    for (size_t i = 0; dot_width == 64 && i < TURNS; i++)
        __asm__ volatile(TWELVE("vpdpbusd %%zmm14, %%zmm15, %%zmm\\n")::: SUMS);
    for (size_t i = 0; dot_width == 32 && has_vnni && i < TURNS; i++)
        __asm__ volatile(TWELVE("%{vex%} vpdpbusd %%ymm14, %%ymm15, %%ymm\\n")::: SUMS);
    /* The shortest stand-in for vpdpbusd. It would saturate, so no exact product is this quick. */
    for (size_t i = 0; dot_width == 32 && !has_vnni && i < TURNS; i++)
        __asm__ volatile(TWELVE("vpmaddubsw %%ymm14, %%ymm15, %%ymm13\n"
                                "vpmaddwd %%ymm14, %%ymm13, %%ymm13\n"
                                "vpaddd %%ymm13, %%ymm\\n, %%ymm\\n")::
                             : SUMS, "xmm13");
    if (dot_width == AMX_WIDTH) {
        static const struct {
            uint8_t palette[16];
            uint16_t row_bytes[16];
            uint8_t rows[16];
        } shapes = {{1}, {64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16}};
        __asm__ volatile("ldtilecfg %0" ::"m"(shapes));
        for (size_t i = 0; i < dot_turns(); i++)
            __asm__ volatile(
                ".irp n,0,1,2,3,0,1,2,3,0,1,2,3\ntdpbsud %%tmm5, %%tmm4, %%tmm\\n\n.endr" ::);
        __asm__ volatile("tilerelease");
    }
#elif defined(__aarch64__)
    for (size_t i = 0; dot_width == 16 && i < TURNS; i++)
        __asm__ volatile(".arch armv8.2-a+dotprod\n" TWELVE("sdot v\\n\\().4s, v30.16b, v31.16b")::
                             : SUMS);
#endif
}

/* The registers are cleared first, since a subnormal left in one could slow every step. */
static void float_tile(void *argument, size_t tile, size_t worker) {
    (void)argument, (void)tile, (void)worker;
#if defined(__x86_64__)
    __asm__ volatile("vzeroall" ::: SUMS, "xmm12", "xmm13", "xmm14", "xmm15");
    for (size_t i = 0; float_width == 16 && i < TURNS; i++)
        __asm__ volatile(TWELVE("vfmadd231ps %%zmm14, %%zmm15, %%zmm\\n")::: SUMS);
    for (size_t i = 0; float_width == 8 && i < TURNS; i++)
        __asm__ volatile(TWELVE("vfmadd231ps %%ymm14, %%ymm15, %%ymm\\n")::: SUMS);
#elif defined(__aarch64__)
    for (size_t i = 0; i < TURNS; i++)
        __asm__ volatile(TWELVE("fmla v\\n\\().4s, v30.4s, v31.4s")::: SUMS);
#endif
}

static int32_t run_tiles(void *argument) {
    probe *run = argument;
    loopcd_parallel_for(&run->team, run->tile, run, TILES);
    return LOOPCD_OK;
}

/* The best of several runs, in tiles a second. */
static double best_rate(probe *run, loopcd_tile_fn *tile) {
    double least = INFINITY;
    run->tile = tile;
    for (int i = 0; i < REPEATS; i++) {
        const double start = loopcd_now();
        loopcd_team_gather(&run->team, run_tiles, run);
        least = fmin(least, loopcd_now() - start);
    }
    return TILES / least;
}

int main(int argc, char **argv) {
    const size_t n_threads = argc == 2 ? strtoul(argv[1], NULL, 10) : 0;
    if (n_threads < 1 || n_threads > LOOPCD_MAX_WORKERS) {
        fputs("usage: limits THREADS\n", stderr);
        return 2;
    }
    const loopcd_allocator system = {NULL, NULL, NULL};
    uint8_t *memory = loopcd_alloc(&system, TILES + 1, TILE_BYTES);
    if (!memory) {
        fputs("limits: out of memory\n", stderr);
        return 1;
    }
    memset(memory, 1, (size_t)TILES * TILE_BYTES);
    probe run = {.team = {.n_workers = n_threads}, .memory = memory};
    find_widths();
    const double bytes = best_rate(&run, read_tile) * TILE_BYTES;
    const double products =
        dot_width ? best_rate(&run, dot_tile) * (double)(dot_turns() * 12 * dot_width) : 0;
    const double floats =
        float_width ? best_rate(&run, float_tile) * TURNS * 12 * (double)float_width : 0;
    printf("{\"bytes_per_second\": %.0f, \"products_per_second\": %.0f, "
           "\"float_products_per_second\": %.0f}\n",
           bytes, products, floats);
    loopcd_release(&system, memory);
    return 0;
}
