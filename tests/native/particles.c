/* A library that owns its arrays of structs, and counts how often it is asked to free one. */
#include <stdint.h>
#include <stdlib.h>

struct particle {
    int8_t kind;
    double position[3];
    struct { uint16_t row; size_t id; } cell;
};

static int destroyed;

static struct particle numbered(size_t i) {
    struct particle p = {(int8_t)(i % 100), {i + 0.5, -1.0 * i, 2.0}, {(uint16_t)(i + 1), 7 * i}};
    return p;
}

struct particle *particles_create(int count, int filled) {
    struct particle *all = calloc(count, sizeof *all);
    for (int i = 0; all && filled && i < count; i++) all[i] = numbered(i);
    return all;
}

/* Counts the particles that equal number first, first + step and so on. */
int particles_matching(const struct particle *all, int count, int first, int step) {
    int matching = 0;
    for (int i = 0; i < count; i++) {
        struct particle a = all[i], b = numbered(first + i * step);
        matching += a.kind == b.kind && a.position[0] == b.position[0] &&
                    a.position[1] == b.position[1] && a.position[2] == b.position[2] &&
                    a.cell.row == b.cell.row && a.cell.id == b.cell.id;
    }
    return matching;
}

void particles_destroy(struct particle *all) {
    destroyed++;
    free(all);
}

int particles_destroyed(void) { return destroyed; }
