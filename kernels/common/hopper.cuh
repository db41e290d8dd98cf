// PTX for sm_90a: barriers in shared memory, the tensor memory accelerator (TMA) and warpgroup MMA (wgmma).
#pragma once
#include "common/types.cuh"

DEVICE void init_barrier(u32 barrier, u32 arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

// Puts this thread's reads and writes of shared memory before later copies, which a barrier alone does not.
DEVICE void fence_async_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Makes new barriers visible to TMA.
DEVICE void publish_barriers() {
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    fence_async_proxy();
}

DEVICE void arrive(u32 barrier) { asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory"); }

DEVICE void arrive_expecting(u32 barrier, u32 bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}

// Waits for the phase of this parity to end. It traps after 2^26 tries, so that a bug cannot hang a card.
DEVICE void wait_for_phase(u32 barrier, u32 parity) {
    asm volatile("{\n"
                 ".reg .pred ended, in_time;\n"
                 ".reg .u32 tries;\n"
                 "mov.u32 tries, 0;\n"
                 "AGAIN:\n"
                 "mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;\n"
                 "@ended bra DONE;\n"
                 "add.u32 tries, tries, 1;\n"
                 "setp.lt.u32 in_time, tries, 0x4000000;\n"
                 "@in_time bra AGAIN;\n"
                 "trap;\n"
                 "DONE:\n"
                 "}" ::"r"(barrier),
                 "r"(parity)
                 : "memory");
}

// One of the block's numbered barriers, for which only some of its threads wait.
template <int NUMBER, int THREADS> DEVICE void arrive_at_named_barrier() {
    asm volatile("bar.arrive %0, %1;" ::"n"(NUMBER), "n"(THREADS) : "memory");
}

template <int NUMBER, int THREADS> DEVICE void wait_at_named_barrier() {
    asm volatile("bar.sync %0, %1;" ::"n"(NUMBER), "n"(THREADS) : "memory");
}

// The two halves of the barrier of all threads in a cluster, which orders their accesses to memory.
DEVICE void arrive_in_cluster() { asm volatile("barrier.cluster.arrive;" ::: "memory"); }

DEVICE void wait_for_cluster() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

// Loads from an address of this block's shared memory, as the block of that rank in the cluster has it.
DEVICE float4 load_from_block(u32 rank, u32 base, u32 offset) {
    float4 value;
    asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(base) : "r"(rank));
    asm volatile("ld.shared::cluster.v4.f32 {%0, %1, %2, %3}, [%4];"
                 : "=f"(value.x), "=f"(value.y), "=f"(value.z), "=f"(value.w)
                 : "r"(base + offset));
    return value;
}

DEVICE void prefetch_tensor_map(const void* map) { asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory"); }

// Copies the box of a four-dimensional tensor that starts at `corner`, with zeros for what lies outside.
DEVICE void copy_box(u32 to, const void* map, int4 corner, u32 barrier) {
    asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1, {%2, %3, %4, %5}], [%6];" ::"r"(to),
                 "l"(map), "r"(corner.x), "r"(corner.y), "r"(corner.z), "r"(corner.w), "r"(barrier)
                 : "memory");
}

template <int COUNT> DEVICE void shrink_registers() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT));
}

template <int COUNT> DEVICE void grow_registers() { asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT)); }

// An unswizzled operand of 8x8 matrices, 128 bytes each, with these strides along K and along M or N.
DEVICE u64 matrix_descriptor(u32 address, u32 k_stride, u32 mn_stride) {
    return u64(mn_stride >> 4) << 32 | ((address & 0x3FFFF) >> 4 | (k_stride >> 4) << 16);
}

// The same operand, `bytes` further on.
DEVICE u64 advanced(u64 descriptor, u32 bytes) { return descriptor >> 32 << 32 | (u32(descriptor) + (bytes >> 4)); }

DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int PENDING> DEVICE void wgmma_wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Keeps the compiler from moving an accumulator's uses across the instructions above.
DEVICE void pin(float& sum) { asm volatile("" : "+f"(sum)::"memory"); }

#define OPERANDS_32 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define OPERANDS_48 OPERANDS_32 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define OPERANDS_64 OPERANDS_48 ", %24, %25, %26, %27, %28, %29, %30, %31"
#define OPERANDS_96 OPERANDS_64 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47"
#define OPERANDS_128 OPERANDS_96 ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define OPERANDS_192                                                                                                   \
    OPERANDS_128 ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82, "   \
                 "%83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define SUMS_8(j) "+f"(sums[j][0]), "+f"(sums[j][1]), "+f"(sums[j][2]), "+f"(sums[j][3])
#define SUMS_16(j) SUMS_8(j), SUMS_8(j + 1)
#define SUMS_32(j) SUMS_16(j), SUMS_16(j + 2)
#define SUMS_64(j) SUMS_32(j), SUMS_32(j + 4)

// sums (64xN) += a (64x16) * b (16xN). An operand is transposed if its matrices' rows run along M or N.
#define WARPGROUP_MULTIPLY(N, OTHER_OPERANDS, ...)                                                                     \
    template <bool A_TRANSPOSED, bool B_TRANSPOSED>                                                                    \
    DEVICE void warpgroup_multiply(float (&sums)[N / 8][4], u64 a, u64 b) {                                            \
        asm volatile("wgmma.mma_async.sync.aligned.m64n" #N "k16.f32.bf16.bf16 {" OPERANDS_##N "}, " OTHER_OPERANDS    \
                                                                                               ";"                     \
                     : __VA_ARGS__                                                                                     \
                     : "l"(a), "l"(b), "n"(int(A_TRANSPOSED)), "n"(int(B_TRANSPOSED)));                                \
    }

WARPGROUP_MULTIPLY(32, "%16, %17, 1, 1, 1, %18, %19", SUMS_32(0))
WARPGROUP_MULTIPLY(48, "%24, %25, 1, 1, 1, %26, %27", SUMS_32(0), SUMS_16(4))
WARPGROUP_MULTIPLY(64, "%32, %33, 1, 1, 1, %34, %35", SUMS_64(0))
WARPGROUP_MULTIPLY(96, "%48, %49, 1, 1, 1, %50, %51", SUMS_64(0), SUMS_32(8))
WARPGROUP_MULTIPLY(128, "%64, %65, 1, 1, 1, %66, %67", SUMS_64(0), SUMS_64(8))
WARPGROUP_MULTIPLY(192, "%96, %97, 1, 1, 1, %98, %99", SUMS_64(0), SUMS_64(8), SUMS_64(16))
