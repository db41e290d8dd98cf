// What one step of an SGD-like method draws.
#pragma once
#include "common/types.cuh"

constexpr int MAX_GROUPS = 3;

// Consecutive slots with coefficients base + jitter * (z - mean of the group's z).
struct Group {
    double base;
    double jitter;
    u32 count;
    u32 in_order;
};

struct Plan {
    Group groups[MAX_GROUPS];
    u32 group_count;
    u32 rows;
};
