// The three passes that each family of GEMM kernels is instantiated with.
#pragma once
#include "net/propagate.cuh"
#include "net/weight_gradient.cuh"
