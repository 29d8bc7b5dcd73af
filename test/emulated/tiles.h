/* AMX's instructions in plain C. Like the real ones, they trap on shapes that do not fit. */
#include <stdint.h>
#include <string.h>

typedef struct {
    struct {
        uint8_t palette, reserved[15];
        uint16_t row_bytes[16];
        uint8_t rows[16];
    } shapes;
    uint8_t data[8][16][64];
} emulated_tiles;

static _Thread_local emulated_tiles tiles;

static inline void require_of_tiles(int condition) {
    if (!condition)
        __builtin_trap();
}

static inline void emulate_configuring(const void *shapes) {
    memset(&tiles, 0, sizeof tiles);
    memcpy(&tiles.shapes, shapes, sizeof tiles.shapes);
    for (int i = 0; i < 8; i++)
        require_of_tiles(tiles.shapes.rows[i] <= 16 && tiles.shapes.row_bytes[i] <= 64);
}

static inline void emulate_load(int tile, const void *from, size_t stride) {
    require_of_tiles(tiles.shapes.palette == 1);
    for (size_t row = 0; row < tiles.shapes.rows[tile]; row++)
        memcpy(tiles.data[tile][row], (const uint8_t *)from + row * stride,
               tiles.shapes.row_bytes[tile]);
}

static inline void emulate_store(int tile, void *to, size_t stride) {
    for (size_t row = 0; row < tiles.shapes.rows[tile]; row++)
        memcpy((uint8_t *)to + row * stride, tiles.data[tile][row], tiles.shapes.row_bytes[tile]);
}

static inline void emulate_product(int sums, int left, int right) {
    require_of_tiles(tiles.shapes.rows[sums] == tiles.shapes.rows[left] &&
                     tiles.shapes.row_bytes[left] == 4 * tiles.shapes.rows[right] &&
                     tiles.shapes.row_bytes[sums] == tiles.shapes.row_bytes[right]);
    for (size_t row = 0; row < tiles.shapes.rows[sums]; row++)
        for (size_t at = 0; at < tiles.shapes.row_bytes[sums]; at += 4) {
            int32_t sum;
            memcpy(&sum, &tiles.data[sums][row][at], sizeof sum);
            for (size_t i = 0; i < tiles.shapes.row_bytes[left]; i++)
                sum += (int8_t)tiles.data[left][row][i] * tiles.data[right][i / 4][at + i % 4];
            memcpy(&tiles.data[sums][row][at], &sum, sizeof sum);
        }
}

#define _tile_loadconfig emulate_configuring
#define _tile_storeconfig(to) memcpy(to, &tiles.shapes, sizeof tiles.shapes)
#define _tile_loadd emulate_load
#define _tile_stream_loadd emulate_load
#define _tile_stored emulate_store
#define _tile_dpbsud emulate_product
#define _tile_zero(tile) memset(tiles.data[tile], 0, sizeof tiles.data[tile])
