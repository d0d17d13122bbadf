#ifndef SCALEJUDGE_MAP_H
#define SCALEJUDGE_MAP_H

/* MAP(f, a, b) is f(a), f(b). */
#define MAP(f, ...) MAP_OF(__VA_ARGS__, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0)(f, __VA_ARGS__)
#define MAP_OF(a, b, c, d, e, f, g, h, i, j, k, l, m, length, ...) MAP_##length
#define MAP_1(f, x) f(x)
#define MAP_2(f, x, ...) f(x), MAP_1(f, __VA_ARGS__)
#define MAP_3(f, x, ...) f(x), MAP_2(f, __VA_ARGS__)
#define MAP_4(f, x, ...) f(x), MAP_3(f, __VA_ARGS__)
#define MAP_5(f, x, ...) f(x), MAP_4(f, __VA_ARGS__)
#define MAP_6(f, x, ...) f(x), MAP_5(f, __VA_ARGS__)
#define MAP_7(f, x, ...) f(x), MAP_6(f, __VA_ARGS__)
#define MAP_8(f, x, ...) f(x), MAP_7(f, __VA_ARGS__)
#define MAP_9(f, x, ...) f(x), MAP_8(f, __VA_ARGS__)
#define MAP_10(f, x, ...) f(x), MAP_9(f, __VA_ARGS__)
#define MAP_11(f, x, ...) f(x), MAP_10(f, __VA_ARGS__)
#define MAP_12(f, x, ...) f(x), MAP_11(f, __VA_ARGS__)
#define MAP_13(f, x, ...) f(x), MAP_12(f, __VA_ARGS__)

#endif
