// The numeric types of all C and CUDA code here. The 16-bit floats are held as their bits, in a u16.

#ifndef FULMEN_TYPES_H
#define FULMEN_TYPES_H

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;

#endif
