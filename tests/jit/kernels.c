/* The kernels of kernels.lua in C, to be built with -O2 and not vectorised. Arrays start at 1. */
#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static void *allocate(int64_t count, size_t size) {
    void *memory = calloc((size_t)count + 1, size);
    if (!memory) {
        abort();
    }
    return memory;
}

static int64_t sieve(int64_t n) {
    bool *flags = allocate(n, sizeof *flags);
    int64_t found = 0;
    for (int round = 0; round < 20; round++) {
        for (int64_t i = 1; i <= n; i++) {
            flags[i] = true;
        }
        for (int64_t i = 2; i <= n; i++) {
            if (flags[i]) {
                found++;
                for (int64_t multiple = i + i; multiple <= n; multiple += i) {
                    flags[multiple] = false;
                }
            }
        }
    }
    free(flags);
    return found;
}

static int64_t product(int64_t n) {
    double *a = allocate(3 * n * n, sizeof *a);
    double *b = a + n * n;
    double *c = b + n * n;
    for (int64_t i = 0; i < n * n; i++) {
        a[i + 1] = (double)(i % 7) + 0.5;
        b[i + 1] = (double)(i % 5) - 1.5;
    }
    for (int64_t i = 0; i < n; i++) {
        for (int64_t j = 1; j <= n; j++) {
            double sum = 0;
            for (int64_t k = 0; k < n; k++) {
                sum += a[i * n + k + 1] * b[k * n + j];
            }
            c[i * n + j] = sum;
        }
    }
    int64_t corner = (int64_t)floor(c[n * n]);
    free(a);
    return corner;
}

#define SORT(bits, shift)                                                                          \
    static void quicksort##bits(int##bits##_t *a, int64_t low, int64_t high) {                     \
        while (low < high) {                                                                       \
            int64_t pivot = a[(low + high) / 2];                                                   \
            int64_t i = low;                                                                       \
            int64_t j = high;                                                                      \
            while (i <= j) {                                                                       \
                while (a[i] < pivot) {                                                             \
                    i++;                                                                           \
                }                                                                                  \
                while (a[j] > pivot) {                                                             \
                    j--;                                                                           \
                }                                                                                  \
                if (i <= j) {                                                                      \
                    int##bits##_t held = a[i];                                                     \
                    a[i++] = a[j];                                                                 \
                    a[j--] = held;                                                                 \
                }                                                                                  \
            }                                                                                      \
            quicksort##bits(a, low, j);                                                            \
            low = i;                                                                               \
        }                                                                                          \
    }                                                                                              \
    static int64_t sort##bits(int64_t n) {                                                         \
        int##bits##_t *a = allocate(n, sizeof *a);                                                 \
        uint64_t state = 1;                                                                        \
        for (int64_t i = 1; i <= n; i++) {                                                         \
            state = state * 6364136223846793005U + 1442695040888963407U;                           \
            a[i] = (int##bits##_t)(state >> (shift));                                              \
        }                                                                                          \
        quicksort##bits(a, 1, n);                                                                  \
        int64_t median = a[n / 2];                                                                 \
        free(a);                                                                                   \
        return median;                                                                             \
    }
SORT(32, 34)
SORT(64, 1)

static int64_t scan(int64_t n) {
    uint8_t *text = allocate(n, 1);
    for (int64_t i = 0; i < n; i++) {
        text[i] = (uint8_t) "the quick brown fox "[i % 20];
    }
    uint64_t hash = 0;
    uint64_t spaces = 0;
    for (int round = 0; round < 20; round++) {
        for (int64_t i = 0; i < n; i++) {
            hash = hash * 31 + text[i];
            spaces += text[i] == ' ';
        }
    }
    free(text);
    return (int64_t)(hash + spaces);
}

static void measure(const char *name, int64_t (*kernel)(int64_t), int64_t size) {
    volatile int64_t unknown = size;
    double best = INFINITY;
    int64_t checksum = 0;
    for (int run = 0; run < 5; run++) {
        clock_t start = clock();
        checksum = kernel(unknown);
        best = fmin(best, (double)(clock() - start) / CLOCKS_PER_SEC);
    }
    printf("%s %" PRId64 " %.4f\n", name, checksum, best);
}

int main(void) {
    measure("sieve", sieve, 500000);
    measure("product", product, 300);
    measure("sort32", sort32, 300000);
    measure("sort64", sort64, 300000);
    measure("scan", scan, 1000000);
}
