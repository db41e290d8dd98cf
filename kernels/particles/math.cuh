// The operations and variates of src/formula/op.rs. Rounding modes are explicit so that the compiler fuses nothing.
#pragma once
#include "common/random.cuh"

#define ONE_INSTRUCTION(name, instruction)                                                                             \
    DEVICE float name(float a) {                                                                                       \
        float result;                                                                                                  \
        asm(instruction " %0, %1;" : "=f"(result) : "f"(a));                                                           \
        return result;                                                                                                 \
    }
#define ONE_INSTRUCTION_OF_TWO(name, instruction)                                                                      \
    DEVICE float name(float a, float b) {                                                                              \
        float result;                                                                                                  \
        asm(instruction " %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));                                               \
        return result;                                                                                                 \
    }

namespace op {

DEVICE float add(float a, float b) { return __fadd_rn(a, b); }
DEVICE float mul(float a, float b) { return __fmul_rn(a, b); }
DEVICE float muladd(float a, float b, float c) { return __fmaf_rn(a, b, c); }
ONE_INSTRUCTION_OF_TWO(div, "div.full.f32")
ONE_INSTRUCTION_OF_TWO(min, "min.NaN.f32")
ONE_INSTRUCTION_OF_TWO(max, "max.NaN.f32")
ONE_INSTRUCTION(sqrt, "sqrt.approx.ftz.f32")

DEVICE double add(double a, double b) { return __dadd_rn(a, b); }
DEVICE double mul(double a, double b) { return __dmul_rn(a, b); }
DEVICE double muladd(double a, double b, double c) { return __fma_rn(a, b, c); }
DEVICE double div(double a, double b) { return __ddiv_rn(a, b); }
DEVICE double min(double a, double b) { return a < b || a != a ? a : b; }
DEVICE double max(double a, double b) { return a > b || a != a ? a : b; }
DEVICE double sqrt(double a) { return __dsqrt_rn(a); }

template <class T> DEVICE T neg(T a) { return -a; }
template <class T> DEVICE T sub(T a, T b) { return add(a, -b); }
template <class T> DEVICE T mulsub(T a, T b, T c) { return muladd(-a, b, c); }
template <class T> DEVICE T abs(T a) { return ::fabs(a); }
template <class T> DEVICE T exp(T a) { return ::exp(a); }
template <class T> DEVICE T log(T a) { return ::log(a); }
template <class T> DEVICE T sin(T a) { return ::sin(a); }
template <class T> DEVICE T cos(T a) { return ::cos(a); }
template <class T> DEVICE T tanh(T a) { return ::tanh(a); }
template <class T> DEVICE T softplus(T a) { return add(max(a, T(0)), ::log1p(exp(-abs(a)))); }
template <class T> DEVICE T sigmoid(T a) { return div(T(1), add(T(1), exp(-a))); }
template <class T> DEVICE T floor(T a) { return ::floor(a); }
template <class T> DEVICE T expm1(T a) { return ::expm1(a); }
template <class T> DEVICE T log1p(T a) { return ::log1p(a); }
template <class T> DEVICE T atan2(T a, T b) { return ::atan2(a, b); }
template <class T> DEVICE T erf(T a) { return ::erf(a); }
template <class T> DEVICE T erfc(T a) { return ::erfc(a); }
template <class T> DEVICE T lgamma(T a) { return ::lgamma(a); }

} // namespace op

template <class T> struct Variates;

// The special-function unit is good to about 2^-21 on these ranges.
template <> struct Variates<float> {
    static ONE_INSTRUCTION(quick_log2, "lg2.approx.ftz.f32");
    static ONE_INSTRUCTION(quick_cos, "cos.approx.ftz.f32");
    static ONE_INSTRUCTION(quick_sin, "sin.approx.ftz.f32");
    static DEVICE float angle(u32 word) { return __fmul_rn(float(int(word)), 3.14159265f * 0x1p-31f); }

    static DEVICE float uniform(u32 word) { return __fmaf_rn(float(word), 0x1p-32f, 0x1p-33f); }
    // Near 1 the approximation may have either sign, and a root is taken next.
    static DEVICE float surprisal(u32 word) { return fabsf(quick_log2(uniform(word))); }
    static DEVICE float cosine(u32 word) { return quick_cos(angle(word)); }
    static DEVICE float sine(u32 word) { return quick_sin(angle(word)); }
};

template <> struct Variates<double> {
    // Asked for together, the two share their work when both are used.
    static DEVICE double on_circle(u32 word, bool is_sine) {
        double sine, cosine;
        sincospi(signed_interval(word), &sine, &cosine);
        return is_sine ? sine : cosine;
    }

    static DEVICE double uniform(u32 word) { return unit_interval(word); }
    static DEVICE double surprisal(u32 word) { return -log2(uniform(word)); }
    static DEVICE double cosine(u32 word) { return on_circle(word, false); }
    static DEVICE double sine(u32 word) { return on_circle(word, true); }
};
