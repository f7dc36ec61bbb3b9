/* Scrambling 64 bits. Keys and initial values are made of it, so its results never change. */
#pragma once

#include <stdint.h>

/* For a function that CUDA kernels call too. */
#ifdef __CUDACC__
#define ANYWHERE __host__ __device__
#else
#define ANYWHERE
#endif

/* SplitMix64's finaliser: a one-to-one scramble of 64 bits. */
static inline ANYWHERE uint64_t hash_mix(uint64_t bits)
{
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

static inline uint64_t hash_unmix(uint64_t bits)
{
    bits = (bits ^ bits >> 31 ^ bits >> 62) * 0x319642b2d24d8ec3;
    bits = (bits ^ bits >> 27 ^ bits >> 54) * 0x96de1b173f119089;
    return bits ^ bits >> 30 ^ bits >> 60;
}
