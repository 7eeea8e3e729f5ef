// Picks lanes of two vectors, which are numbered as if joined. `Positions` is a vector type of integers as wide.

#ifndef FULMEN_SHUFFLE_H
#define FULMEN_SHUFFLE_H

#ifdef __clang__
#define SHUFFLE(Positions, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(Positions, a, b, ...) __builtin_shuffle(a, b, (Positions){__VA_ARGS__})
#endif

#endif
