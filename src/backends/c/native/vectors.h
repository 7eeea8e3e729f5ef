// The vectors of the routines on floats. An Element is read, a Real is added up, and a Result is written.
//
// This is the interface, with the types of float32. The backend puts a header of its own making in this one's place,
// for the dtypes and the vector unit, with the loads, stores and shuffles that generated kernels use.

#ifndef FULMEN_VECTORS_H
#define FULMEN_VECTORS_H

#include "../../c-family/native/types.h"

typedef f32 Element;
typedef f32 Real;
typedef f32 Result;
typedef Real Vector __attribute__((vector_size(16)));
enum { VECTOR_REGISTERS = 16 };

Real to_real(Element x);
Result to_result(Real x);
Vector splat(Real x);
Vector multiply_add(Vector a, Vector b, Vector c);
Real sum_lanes(Vector x);
// e to the x, which is not above 0. Results that are nearly subnormal become 0.
Vector weight_of(Vector x);
void four_weights_of(Vector *x);
// Transposes as many vectors as they have lanes.
void transpose(Vector *x);

// These touch the first `count` lanes, which may be all or none.
Vector load_elements(const Element *p, i64 count);
Vector load_reals(const Real *p, i64 count);
void store_reals(Real *p, Vector x, i64 count);
void store_results(Result *p, Vector x, i64 count);

// The primitive `uniform`. Only a routine that asks for it gets it.
typedef i64 Counters __attribute__((vector_size(16)));
typedef f64 Uniforms __attribute__((vector_size(16)));
Uniforms philox(Counters seed, Counters draw, Counters element);

#endif
